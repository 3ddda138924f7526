"""What both apps need of the web: sign-in, roles, errors, the running ledger, and ways to show things."""
