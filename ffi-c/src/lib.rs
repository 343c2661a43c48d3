//! The C library. cbindgen turns the public items here, with their comments, into `include/kermes.h`.
//!
//! It converts arguments and replies, and holds no command logic. Every function's body runs inside
//! [`boundary::guard`], and every pointer from the caller is checked in [`boundary`].

// The comments are the header's: they are written for C, and the rules for pointers are at its top.
#![allow(clippy::doc_markdown, clippy::missing_safety_doc, non_camel_case_types)]

mod boundary;
mod direct;
mod fork;
mod php;
mod reply;
mod session;
mod store;
