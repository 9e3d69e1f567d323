"""The state machine of a guarded call. It does no I/O; `call.Call` is its one entry."""
