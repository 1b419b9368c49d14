"""Many frames with one matcher: from folders, globs and videos to files."""
