"""`postgate chat`. It knows the gateway only through the protocol."""
