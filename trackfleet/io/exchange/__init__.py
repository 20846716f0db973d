"""Results in the files that other toolkits write and read."""
