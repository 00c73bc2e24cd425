//! A loopback port that leads to the API server, and that one test can shut without troubling others.
//! It also serves as an HTTP proxy, whose every tunnel leads there.

use std::io::{BufRead, BufReader, Write, copy};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};
use std::thread::spawn;

pub struct Door {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    cut: bool,
    frozen: Arc<AtomicBool>,
    clients: Vec<Weak<TcpStream>>,
    direct: Arc<AtomicUsize>,
}

impl Door {
    pub(super) fn open(socket: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let door = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = Arc::downgrade(&door.state);
        spawn(move || {
            for client in listener.incoming().flatten().map(Arc::new) {
                let Some(state) = state.upgrade() else { return };
                let mut state = state.lock().unwrap();
                if !state.cut {
                    state.clients.push(Arc::downgrade(&client));
                    relay(client, &socket, state.frozen.clone(), state.direct.clone());
                }
            }
        });
        door
    }

    /// Breaks every connection, and hangs up on new ones. The port stays ours.
    pub fn cut(&self) {
        let mut state = self.state.lock().unwrap();
        state.cut = true;
        for client in state.clients.drain(..).filter_map(|client| client.upgrade()) {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    /// Keeps every connection, and passes on no request.
    pub fn freeze(&self) {
        self.state.lock().unwrap().frozen.store(true, SeqCst);
    }

    /// How many connections have come without asking for a tunnel.
    pub fn direct_connections(&self) -> usize {
        self.state.lock().unwrap().direct.load(SeqCst)
    }

    pub fn restore(&self) {
        let mut state = self.state.lock().unwrap();
        state.cut = false;
        state.frozen.store(false, SeqCst);
    }
}

fn relay(client: Arc<TcpStream>, socket: &Path, frozen: Arc<AtomicBool>, direct: Arc<AtomicUsize>) {
    let Ok(server) = UnixStream::connect(socket).map(Arc::new) else { return };
    let _ = client.set_nodelay(true);
    let (from, to) = (client.clone(), server.clone());
    spawn(move || {
        let _ = open_tunnel(&from, &direct).and_then(|mut rest| copy(&mut rest, &mut Freezable(&to, frozen)));
        let _ = to.shutdown(Shutdown::Both);
    });
    spawn(move || {
        let _ = copy(&mut &*server, &mut &*client);
        let _ = client.shutdown(Shutdown::Both);
    });
}

struct Freezable<'a>(&'a UnixStream, Arc<AtomicBool>);

impl Write for Freezable<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        while self.1.load(SeqCst) {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}

/// Answers a `CONNECT`, if the client begins with one, and gives what it sends after that.
fn open_tunnel<'a>(
    mut client: &'a TcpStream,
    direct: &AtomicUsize,
) -> std::io::Result<BufReader<&'a TcpStream>> {
    let mut reader = BufReader::new(client);
    if reader.fill_buf()?.starts_with(b"C") {
        (&mut reader).lines().map_while(Result::ok).find(String::is_empty);
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    } else if !reader.buffer().is_empty() {
        direct.fetch_add(1, SeqCst);
    }
    Ok(reader)
}
