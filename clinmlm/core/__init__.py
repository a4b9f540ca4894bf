"""What two or more stages share. Nothing here is public."""
