class Cart {
  hasItemPrice() {
    return this.itemPrice !== null;
  }
  getItemColor() {
    return this.itemColor;
  }
  getUserColor() {
    return this.userColor;
  }
  hasUserColor() {
    return this.userColor !== null;
  }
  getUserSpeed() {
    return this.userSpeed;
  }
  getPageColor() {
    return this.pageColor;
  }
  // Replaces the owner.
  setPageOwner(value) {
    this.pageOwner = value;
  }
  // Replaces the color.
  setUserColor(value) {
    this.userColor = value;
  }
  getPageHeight() {
    return this.pageHeight;
  }
  hasPageColor() {
    return this.pageColor !== null;
  }
  hasUserPrice() {
    return this.userPrice !== null;
  }
  hasPagePrice() {
    return this.pagePrice !== null;
  }
  getUserLabel() {
    return this.userLabel;
  }
  // Replaces the label.
  setItemLabel(value) {
    this.itemLabel = value;
  }
}
