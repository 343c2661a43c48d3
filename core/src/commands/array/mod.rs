//! The array commands.

use super::prelude::*;

pub const COMMANDS: &[Command] = &[];
