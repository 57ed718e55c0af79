//! What of a state is saved.
//!
//! A state keeps its settings and what it has learnt in a field `saved`, and beside it whatever can
//! be rebuilt from that, such as a search tree. Files hold the fields of `saved` by name.

/// Makes a state serialise and compare as its field `saved`.
macro_rules! is_its_saved_part {
    ($state:ident $(<$kernel:ident>)?) => {
        impl$(<$kernel: serde::Serialize>)? serde::Serialize for $state$(<$kernel>)? {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.saved.serialize(serializer)
            }
        }

        impl$(<$kernel: PartialEq>)? PartialEq for $state$(<$kernel>)? {
            fn eq(&self, other: &Self) -> bool {
                self.saved == other.saved
            }
        }
    };
}
pub(crate) use is_its_saved_part;
