"""JSON-RPC 2.0 for sessions, on standard input and output or a WebSocket, and a terminal client."""
