package socket

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxUnsent bounds what the kernel holds for a peer that has stopped reading. Left
// alone it takes megabytes for each, and a thousand stalled readers would use up
// the machine's memory for sockets. Bytes in flight do not count.
const maxUnsent = 128 << 10

// Fast makes a TCP or Unix stream socket read and write without telling the
// scheduler. The calls cannot block, and handing the thread's work to another
// while they run costs more than they do. Other connections are returned as is.
func Fast(c net.Conn) net.Conn {
	var raw syscall.RawConn
	var err error
	switch c := c.(type) {
	case *net.TCPConn:
		raw, err = c.SyscallConn()
	case *net.UnixConn:
		raw, err = c.SyscallConn()
	}
	if raw == nil || err != nil {
		return c
	}
	f := &fastConn{Conn: c, raw: raw}
	f.in.attempt, f.out.attempt = f.tryRead, f.tryWrite
	return f
}

type fastConn struct {
	net.Conn
	raw     syscall.RawConn
	in, out direction

	// The kernel reports a reset once. If a write takes the report, a read would
	// see a clean end, so the write leaves it here.
	sending sync.Mutex // held only across calls that cannot block
	reset   syscall.Errno
	written int
	limited bool
}

// direction holds a call's arguments and results, so that it needs no closure.
type direction struct {
	mu      sync.Mutex
	attempt func(fd uintptr) (done bool)
	bytes   []byte
	n       int
	errno   syscall.Errno

	pool     *Pool // set when the buffer is to be borrowed
	size     int
	borrowed *Buffer
}

// transfer uses the socket calls, which skip the file layer that read and write cross.
func transfer(trap, fd uintptr, b []byte, flags uintptr) (int, syscall.Errno) {
	for {
		n, _, errno := syscall.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), flags, 0, 0) // b outlives the call
		if errno == 0 {
			return int(n), 0
		}
		if errno != syscall.EINTR {
			return 0, errno
		}
	}
}

func (f *fastConn) tryRead(fd uintptr) bool {
	d := &f.in
	if d.pool != nil {
		d.borrowed = d.pool.Get(d.size)
		d.bytes = d.borrowed.Bytes
	}
	d.n, d.errno = transfer(syscall.SYS_RECVFROM, fd, d.bytes, 0)
	if d.pool != nil && d.n == 0 {
		d.pool.Put(d.borrowed)
		d.borrowed, d.bytes = nil, nil
	}
	return d.errno != syscall.EAGAIN
}

func (f *fastConn) tryWrite(fd uintptr) bool {
	f.sending.Lock()
	defer f.sending.Unlock()
	d := &f.out
	if f.written += len(d.bytes); f.written > maxUnsent/4 && !f.limited {
		f.limited = true
		// It fails on a Unix socket, whose buffer is small anyway.
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent)
		unpaceLoopback(f.Conn, fd)
	}
	for d.errno = 0; d.n < len(d.bytes) && d.errno == 0; {
		var n int
		n, d.errno = transfer(syscall.SYS_SENDTO, fd, d.bytes[d.n:], syscall.MSG_NOSIGNAL)
		d.n += n
	}
	if d.errno != 0 && d.errno != syscall.EAGAIN && d.errno != syscall.EPIPE {
		f.reset = d.errno
	}
	return d.errno != syscall.EAGAIN
}

// unpaceLoopback turns off pacing towards a program on this machine. There is no
// path to spare, and where BBR is the default its timers cost more than the copying.
func unpaceLoopback(c net.Conn, fd uintptr) {
	if peer, ok := c.RemoteAddr().(*net.TCPAddr); ok && peer.IP.IsLoopback() {
		_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") // which every user may choose
	}
}

func (f *fastConn) failure(op string, errno syscall.Errno) error {
	return &net.OpError{Op: op, Net: f.LocalAddr().Network(), Source: f.LocalAddr(), Addr: f.RemoteAddr(), Err: os.NewSyscallError(op, errno)}
}

func (f *fastConn) readLocked() (int, error) {
	err := f.raw.Read(f.in.attempt)
	switch f.in.bytes = nil; {
	case err != nil:
		return 0, err
	case f.in.errno != 0:
		return 0, f.failure("read", f.in.errno)
	case f.in.n == 0:
		f.sending.Lock()
		defer f.sending.Unlock()
		if f.reset != 0 {
			return 0, f.failure("read", f.reset)
		}
		return 0, io.EOF
	}
	return f.in.n, nil
}

func (f *fastConn) Read(b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	f.in.mu.Lock()
	defer f.in.mu.Unlock()
	f.in.bytes, f.in.pool = b, nil
	return f.readLocked()
}

func (f *fastConn) ReadLazily(pool *Pool, size int) (*Buffer, error) {
	f.in.mu.Lock()
	defer f.in.mu.Unlock()
	f.in.pool, f.in.size = pool, size
	n, err := f.readLocked()
	if err != nil {
		return nil, err
	}
	buffer := f.in.borrowed
	buffer.Bytes, f.in.borrowed = buffer.Bytes[:n], nil
	return buffer, nil
}

func (f *fastConn) Write(b []byte) (int, error) {
	f.out.mu.Lock()
	defer f.out.mu.Unlock()
	f.out.bytes, f.out.n = b, 0
	err := f.raw.Write(f.out.attempt)
	if f.out.bytes = nil; err == nil && f.out.errno != 0 {
		err = f.failure("write", f.out.errno)
	}
	return f.out.n, err
}

func (f *fastConn) CloseWrite() error { return CloseWrite(f.Conn) }

func (f *fastConn) NetConn() net.Conn { return f.Conn }
