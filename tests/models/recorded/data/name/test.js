class Dialog {
  getUserHeight() {
    return this.userHeight;
  }
  getPageWidth() {
    return this.pageWidth;
  }
}
