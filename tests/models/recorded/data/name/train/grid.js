class Grid {
  hasItemWidth() {
    return this.itemWidth !== null;
  }
  getPageTitle() {
    return this.pageTitle;
  }
  // Replaces the owner.
  setUserOwner(value) {
    this.userOwner = value;
  }
  getPagePrice() {
    return this.pagePrice;
  }
  getPageSpeed() {
    return this.pageSpeed;
  }
  // Replaces the width.
  setItemWidth(value) {
    this.itemWidth = value;
  }
  hasUserSpeed() {
    return this.userSpeed !== null;
  }
  // Replaces the width.
  setUserWidth(value) {
    this.userWidth = value;
  }
  // Replaces the owner.
  setItemOwner(value) {
    this.itemOwner = value;
  }
  getPageOwner() {
    return this.pageOwner;
  }
  getUserWidth() {
    return this.userWidth;
  }
  hasUserOwner() {
    return this.userOwner !== null;
  }
  getItemTitle() {
    return this.itemTitle;
  }
  hasItemColor() {
    return this.itemColor !== null;
  }
}
