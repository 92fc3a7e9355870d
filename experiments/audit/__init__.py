"""`planfirst audit`: from recorded conversations to what each change of architecture could save."""
