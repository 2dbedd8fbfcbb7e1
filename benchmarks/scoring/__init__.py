"""Log audits of replies that real weights generated. Needs the `local` and `engine` extras."""
