package socket

import (
	"net"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	pipeSize     = 1 << 20
	maxIdlePipes = 16
)

// Splicer copies between TCP connections inside the kernel. Unlike io.Copy it
// holds a pipe only while bytes are in it, so an idle pair costs no descriptors
// and none of the user's small allowance of large pipes. The zero Splicer is ready.
type Splicer struct {
	pool Pool

	mu   sync.Mutex
	idle []kernelPipe
}

type kernelPipe [2]int // read end, write end

func (p kernelPipe) close() {
	_ = unix.Close(p[0])
	_ = unix.Close(p[1])
}

func (s *Splicer) take() (p kernelPipe, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(s.idle); n > 0 {
		p, s.idle = s.idle[n-1], s.idle[:n-1]
		return p, nil
	}
	if err = unix.Pipe2(p[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err == nil {
		_, _ = unix.FcntlInt(uintptr(p[0]), unix.F_SETPIPE_SZ, pipeSize) // a smaller one is only slower
	}
	return p, err
}

// give takes back an empty pipe.
func (s *Splicer) give(p kernelPipe) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.idle) < maxIdlePipes {
		s.idle = append(s.idle, p)
	} else {
		p.close()
	}
}

// Close releases what the Splicer holds.
func (s *Splicer) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.idle {
		p.close()
	}
	s.idle = nil
}

func splice(from, to uintptr, size int) (int, syscall.Errno) {
	for {
		n, _, errno := syscall.RawSyscall6(unix.SYS_SPLICE, from, 0, to, 0, uintptr(size), unix.SPLICE_F_MOVE|unix.SPLICE_F_NONBLOCK)
		if errno == 0 {
			return int(n), 0
		}
		if errno != syscall.EINTR {
			return 0, errno
		}
	}
}

func rawTCP(c net.Conn) syscall.RawConn {
	if tcp, ok := c.(*net.TCPConn); ok {
		raw, _ := tcp.SyscallConn()
		return raw
	}
	return nil
}

// Copy passes src to dst until either ends, and reports each amount to count.
func (s *Splicer) Copy(dst, src net.Conn, count func(int)) {
	in, out := rawTCP(src), rawTCP(dst)
	if in == nil || out == nil {
		copyPooled(&s.pool, dst, src, count)
		return
	}
	_ = out.Control(func(fd uintptr) { unpaceLoopback(dst, fd) })
	var pipe kernelPipe
	var held int
	fill := func(fd uintptr) (done bool) {
		var err error
		if pipe, err = s.take(); err != nil {
			return true
		}
		var errno syscall.Errno
		if held, errno = splice(fd, uintptr(pipe[1]), pipeSize); held == 0 {
			s.give(pipe)
		}
		return errno != syscall.EAGAIN
	}
	drain := func(fd uintptr) (done bool) {
		for held > 0 {
			n, errno := splice(uintptr(pipe[0]), fd, held)
			if errno != 0 {
				return errno != syscall.EAGAIN
			}
			held -= n
		}
		return true
	}
	for in.Read(fill) == nil && held > 0 {
		count(held)
		if _ = out.Write(drain); held > 0 {
			pipe.close()
			return
		}
		s.give(pipe)
	}
}
