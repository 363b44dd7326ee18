"""Medical concepts, their codes and names, and the paths between them."""
