//! Quantities as types. They convert to other units only at input and output.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Sub};

macro_rules! quantity {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
        pub struct $name(pub f64);

        impl Add for $name {
            type Output = Self;
            fn add(self, other: Self) -> Self { Self(self.0 + other.0) }
        }
        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) { self.0 += other.0 }
        }
        impl Sub for $name {
            type Output = Self;
            fn sub(self, other: Self) -> Self { Self(self.0 - other.0) }
        }
        impl Mul<f64> for $name {
            type Output = Self;
            fn mul(self, factor: f64) -> Self { Self(self.0 * factor) }
        }
        impl Div<f64> for $name {
            type Output = Self;
            fn div(self, divisor: f64) -> Self { Self(self.0 / divisor) }
        }
        impl Div for $name {
            type Output = f64;
            fn div(self, other: Self) -> f64 { self.0 / other.0 }
        }
        impl Sum for $name {
            fn sum<I: Iterator<Item = Self>>(parts: I) -> Self { parts.fold(Self(0.0), Add::add) }
        }
    )*};
}

quantity!(
    Seconds,
    Bytes,
    BytesPerSecond,
    Flops,
    FlopsPerSecond,
    PerSecond,
    UsdPerHour,
    Watts
);

impl Seconds {
    pub const ZERO: Self = Self(0.0);

    pub fn from_ms(ms: f64) -> Self {
        Self(ms / 1e3)
    }

    pub fn from_us(us: f64) -> Self {
        Self(us / 1e6)
    }

    pub fn ms(self) -> f64 {
        self.0 * 1e3
    }

    pub fn max(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }

    pub fn min(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }
}

impl Watts {
    pub fn kilowatts(self) -> f64 {
        self.0 / 1e3
    }
}

const GIB: f64 = (1u64 << 30) as f64;

impl Bytes {
    pub const ZERO: Self = Self(0.0);

    pub fn from_gib(gib: f64) -> Self {
        Self(gib * GIB)
    }

    pub fn from_mib(mib: f64) -> Self {
        Self::from_gib(mib / 1024.0)
    }

    pub fn gib(self) -> f64 {
        self.0 / GIB
    }
}

impl Div<BytesPerSecond> for Bytes {
    type Output = Seconds;
    fn div(self, rate: BytesPerSecond) -> Seconds {
        Seconds(self.0 / rate.0)
    }
}

impl Div<FlopsPerSecond> for Flops {
    type Output = Seconds;
    fn div(self, rate: FlopsPerSecond) -> Seconds {
        Seconds(self.0 / rate.0)
    }
}
