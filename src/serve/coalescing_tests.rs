//! These stand apart, because the benchmark compiles `coalescing.rs` too.

use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

use super::coalescing::Coalescing;

#[tokio::test]
async fn a_short_message_leaves_at_once_and_long_ones_together_before_the_next_read() {
    let ((ours, mut theirs), mut arrived) = (duplex(8_192), [0; 8_192]);
    let mut socket = Coalescing::new(ours);
    let mut has_arrived = || theirs.read(&mut arrived).now_or_never().map(Result::unwrap);

    for (length, expected) in [(800, Some(800)), (1_100, None), (1_100, None)] {
        socket.write_all(&vec![7; length]).await.unwrap();
        socket.flush().await.unwrap();
        assert_eq!(has_arrived(), expected);
    }

    assert!(socket.read_u8().now_or_never().is_none());
    assert_eq!(has_arrived(), Some(2_200));
}
