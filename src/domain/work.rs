//! Steps that allocate nothing, counted so that tests can measure a parser's work without a clock.

#[cfg(test)]
thread_local! {
    pub static STEPS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// Call it with the bytes that are about to be scanned, wherever the same ones could be scanned again.
#[inline]
pub fn count(_steps: usize) {
    #[cfg(test)]
    STEPS.set(STEPS.get() + _steps);
}
