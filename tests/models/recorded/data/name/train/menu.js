class Menu {
  hasPageSpeed() {
    return this.pageSpeed !== null;
  }
  // Replaces the label.
  setUserLabel(value) {
    this.userLabel = value;
  }
  getItemSpeed() {
    return this.itemSpeed;
  }
  hasUserLabel() {
    return this.userLabel !== null;
  }
  // Replaces the title.
  setItemTitle(value) {
    this.itemTitle = value;
  }
  getItemHeight() {
    return this.itemHeight;
  }
  // Replaces the color.
  setPageColor(value) {
    this.pageColor = value;
  }
  // Replaces the height.
  setPageHeight(value) {
    this.pageHeight = value;
  }
  hasItemOwner() {
    return this.itemOwner !== null;
  }
  // Replaces the speed.
  setPageSpeed(value) {
    this.pageSpeed = value;
  }
  getItemOwner() {
    return this.itemOwner;
  }
  getItemLabel() {
    return this.itemLabel;
  }
  // Replaces the price.
  setPagePrice(value) {
    this.pagePrice = value;
  }
  // Replaces the title.
  setPageTitle(value) {
    this.pageTitle = value;
  }
}
