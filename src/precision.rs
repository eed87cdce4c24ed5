//! Number formats of weights, cache and recurrent state.

use crate::units::Bytes;

/// Declares an enum whose words are the same in flags, files and output.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident, $what:literal { $($(#[$doc:meta])* $variant:ident = $word:literal $(| $alias:literal)*),* $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($(#[$doc])* $variant),* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $word),* }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                out.pad(self.name())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::error::Error;
            fn from_str(text: &str) -> $crate::error::Result<Self> {
                let is = |word: &str| word.eq_ignore_ascii_case(text.trim());
                match () {
                    $(_ if is($word) $(|| is($alias))* => Ok(Self::$variant),)*
                    _ => Err($crate::error::Error::unknown($what, text, Self::ALL.iter().map(|word| word.name()))),
                }
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
                out.serialize_str(self.name())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> std::result::Result<Self, D::Error> {
                String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use words;

words! {
    /// The weight type of a checkpoint as a whole.
    Weights, "weight type" {
        Bf16 = "bf16" | "bfloat16",
        Fp8 = "fp8",
        Nvfp4 = "nvfp4",
        Mxfp4 = "mxfp4",
        Int4 = "int4",
        Mxfp8 = "mxfp8",
        Int8 = "int8" | "w8a8",
        W4a8 = "w4a8" | "w4afp8",
    }
}

words! {
    KvType, "cache type" {
        Bf16 = "bf16" | "bfloat16",
        Fp8 = "fp8" | "fp8_e4m3",
    }
}

words! {
    /// The type of a gated delta net's recurrent state.
    StateType, "state type" {
        Fp32 = "fp32" | "float32",
        Bf16 = "bf16" | "bfloat16",
    }
}

words! {
    /// How one matrix is stored, which decides its kernel.
    Quant, "quantisation" {
        Bf16 = "bf16",
        Fp8Tensor = "fp8_tensor",
        /// Scales for each 128 x 128 block.
        Fp8Block = "fp8_block",
        Nvfp4 = "nvfp4",
        Mxfp4 = "mxfp4",
        Int4 = "int4",
        /// FP8 with a one-byte scale for each 32 weights.
        Mxfp8 = "mxfp8",
        /// INT8 weights and activations.
        Int8 = "int8",
        /// INT4 weights in groups of 128, and FP8 activations.
        W4a8 = "w4a8",
    }
}

impl KvType {
    pub fn bytes(self) -> Bytes {
        match self {
            Self::Bf16 => Bytes(2.0),
            Self::Fp8 => Bytes(1.0),
        }
    }
}

impl StateType {
    pub fn bytes(self) -> Bytes {
        match self {
            Self::Fp32 => Bytes(4.0),
            Self::Bf16 => Bytes(2.0),
        }
    }
}

impl Quant {
    /// Bytes for each weight, its share of the scales included.
    pub fn bytes(self) -> Bytes {
        Bytes(match self {
            Self::Bf16 => 2.0,
            Self::Fp8Tensor | Self::Int8 => 1.0,
            Self::Fp8Block => 1.0 + 4.0 / (128.0 * 128.0),
            Self::Nvfp4 => 0.5 + 1.0 / 16.0,
            Self::Mxfp4 => 0.5 + 1.0 / 32.0,
            Self::Int4 => 0.5 + 2.0 / 32.0,
            Self::Mxfp8 => 1.0 + 1.0 / 32.0,
            Self::W4a8 => 0.5 + 2.0 / 128.0,
        })
    }
}
