class Shop {
  getUserPrice() {
    return this.userPrice;
  }
  hasPageHeight() {
    return this.pageHeight !== null;
  }
  hasItemHeight() {
    return this.itemHeight !== null;
  }
  // Replaces the price.
  setUserPrice(value) {
    this.userPrice = value;
  }
  getUserOwner() {
    return this.userOwner;
  }
  hasUserWidth() {
    return this.userWidth !== null;
  }
  // Replaces the label.
  setPageLabel(value) {
    this.pageLabel = value;
  }
  getPageLabel() {
    return this.pageLabel;
  }
  // Replaces the height.
  setItemHeight(value) {
    this.itemHeight = value;
  }
  // Replaces the height.
  setUserHeight(value) {
    this.userHeight = value;
  }
  hasItemLabel() {
    return this.itemLabel !== null;
  }
  hasUserHeight() {
    return this.userHeight !== null;
  }
  hasPageWidth() {
    return this.pageWidth !== null;
  }
  hasItemTitle() {
    return this.itemTitle !== null;
  }
}
