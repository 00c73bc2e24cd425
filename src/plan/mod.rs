//! What a change would do, and whether it may go ahead. No I/O.
