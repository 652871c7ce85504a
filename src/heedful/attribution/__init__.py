"""Attribution methods, which estimate each input word's effect on an output, and their test."""
