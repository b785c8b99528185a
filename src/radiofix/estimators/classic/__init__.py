"""The methods of the two papers, and the first one's vote. docs/methods.md describes them."""
