//! A loopback port that leads to the API server, and that one test can shut without troubling others.
//! It also serves as an HTTP proxy, whose every tunnel leads there.

use std::io::{BufRead, BufReader, Write, copy};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::thread::spawn;

pub struct Door {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    cut: bool,
    clients: Vec<Weak<TcpStream>>,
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
                    relay(client, &socket);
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

    pub fn restore(&self) {
        self.state.lock().unwrap().cut = false;
    }
}

fn relay(client: Arc<TcpStream>, socket: &Path) {
    let Ok(server) = UnixStream::connect(socket).map(Arc::new) else { return };
    let _ = client.set_nodelay(true);
    let (from, to) = (client.clone(), server.clone());
    spawn(move || {
        let _ = open_tunnel(&from).and_then(|mut rest| copy(&mut rest, &mut &*to));
        let _ = to.shutdown(Shutdown::Both);
    });
    spawn(move || {
        let _ = copy(&mut &*server, &mut &*client);
        let _ = client.shutdown(Shutdown::Both);
    });
}

/// Answers a `CONNECT`, if the client begins with one, and gives what it sends after that.
fn open_tunnel(mut client: &TcpStream) -> std::io::Result<impl BufRead> {
    let mut reader = BufReader::new(client);
    if reader.fill_buf()?.starts_with(b"C") {
        (&mut reader).lines().map_while(Result::ok).find(String::is_empty);
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    }
    Ok(reader)
}
