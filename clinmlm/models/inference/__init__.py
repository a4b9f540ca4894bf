"""Models applied to new notes. On a CPU, a note's answers are a function of that note alone, bit for bit."""
