"""The command line: parse a command, call the library, print."""
