"""Where one model goes wrong on its dev notes, and which labels look mistaken."""
