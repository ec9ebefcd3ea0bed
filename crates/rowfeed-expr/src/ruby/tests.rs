//! Blocks, judged by the installed Ruby.
