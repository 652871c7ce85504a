class Form {
  // Replaces the width.
  setPageWidth(value) {
    this.pageWidth = value;
  }
  hasPageTitle() {
    return this.pageTitle !== null;
  }
  hasPageLabel() {
    return this.pageLabel !== null;
  }
  // Replaces the speed.
  setItemSpeed(value) {
    this.itemSpeed = value;
  }
  // Replaces the color.
  setItemColor(value) {
    this.itemColor = value;
  }
  hasUserTitle() {
    return this.userTitle !== null;
  }
  // Replaces the title.
  setUserTitle(value) {
    this.userTitle = value;
  }
  // Replaces the price.
  setItemPrice(value) {
    this.itemPrice = value;
  }
  getUserTitle() {
    return this.userTitle;
  }
  getItemWidth() {
    return this.itemWidth;
  }
  getItemPrice() {
    return this.itemPrice;
  }
  // Replaces the speed.
  setUserSpeed(value) {
    this.userSpeed = value;
  }
  hasItemSpeed() {
    return this.itemSpeed !== null;
  }
  hasPageOwner() {
    return this.pageOwner !== null;
  }
}
