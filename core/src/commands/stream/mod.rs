//! The stream commands.

use super::prelude::*;

pub const COMMANDS: &[Command] = &[];
