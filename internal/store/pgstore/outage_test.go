package pgstore

import (
	"errors"
	"io"
	"math"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
)

func eventually(t *testing.T, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if !fault.Retryable(err) || time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func TestRecoversFromACrashOfTheServer(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	url := server.NewDatabase()
	s := open(t, url, Options{})
	if err := put(t, s, "k", []byte("kept")); err != nil {
		t.Fatal(err)
	}
	server.Crash()

	_, getErr := s.Get(t.Context(), []byte("k"))
	for _, err := range []error{getErr, put(t, s, "k", nil), s.Scan(t.Context(), nil, nil, nil)} {
		if !errors.Is(err, fault.Unavailable) || strings.Contains(err.Error(), server.Address) {
			t.Errorf("without a server: %v", err)
		}
	}
	if _, err := Open(t.Context(), url, Options{}); !errors.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), server.Address) {
		t.Errorf("Open without a server: %v", err)
	}

	server.Restart()
	if value, err := s.Get(t.Context(), []byte("k")); err != nil || string(value) != "kept" {
		t.Fatalf("after the restart: %q, %v", value, err)
	}
}

// valve is a proxy that passes only so many of its clients' bytes and keeps their
// connections open. To the server, that is a frozen client; to them, a silent server.
type valve struct {
	address   string
	allowance atomic.Int64
}

func newValve(t *testing.T, target string) *valve {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	v := &valve{address: listener.Addr().String()}
	v.allowance.Store(math.MaxInt64)
	var copies sync.WaitGroup
	copies.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			defer client.Close()
			server, err := net.Dial("tcp", target)
			if err != nil {
				return
			}
			defer server.Close()
			copies.Go(func() { _, _ = io.Copy(client, server); client.Close() })
			copies.Go(func() { v.pass(server, client) })
		}
	})
	t.Cleanup(copies.Wait)
	go func() { <-t.Context().Done(); listener.Close() }()
	return v
}

func (v *valve) pass(server, client net.Conn) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := client.Read(buffer)
		allowed := min(int64(n), v.allowance.Add(int64(-n))+int64(n))
		if _, writeErr := server.Write(buffer[:max(allowed, 0)]); err != nil || writeErr != nil || allowed < int64(n) {
			return
		}
	}
}

func TestAFrozenClientHoldsNoLockAndRecovers(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	url := server.NewDatabase()
	path := newValve(t, server.Address)
	successor := open(t, url, Options{})
	owner := open(t, strings.Replace(url, server.Address, path.address, 1), Options{Timeout: 2 * time.Second})

	var fenced, takeover store.Batch
	fenced.Fence([]byte("epoch"), nil)
	fenced.Put([]byte("k"), make([]byte, 100_000))
	takeover.Expect([]byte("epoch"), nil)
	takeover.Put([]byte("k"), nil)
	commit := func() error { return owner.Commit(t.Context(), &fenced) }

	// Half way through a commit, and just short of its closing 5-byte message.
	for _, withheld := range []int64{50_000, 5} {
		eventually(t, commit)
		before := path.allowance.Load()
		eventually(t, commit)
		path.allowance.Store(before - path.allowance.Load() - withheld)
		if err := commit(); !errors.Is(err, fault.Unavailable) {
			t.Fatalf("with a silent server: %v", err)
		}
		if err := successor.Commit(t.Context(), &takeover); err != nil {
			t.Fatalf("takeover, %d bytes short: %v", withheld, err)
		}
		path.allowance.Store(math.MaxInt64)
	}
	eventually(t, commit)
}

func TestARangeGetsMoreTimeOnlyWhileTheServerWorks(t *testing.T) {
	t.Parallel()
	const timeout = 2 * time.Second
	server := pgtest.Start(t)
	url := server.NewDatabase()
	line := testbed.StartForwarder(t, "127.0.0.1:0", server.Address)
	s := open(t, strings.Replace(url, server.Address, line.Address, 1), Options{Timeout: timeout})
	defer line.Cut() // or Close waits for pgx to give up on its goodbye
	var batch store.Batch
	batch.DeleteRange([]byte("a"), []byte("b"))
	if err := errors.Join(put(t, s, "a", nil), pgtest.Exec(url, `
		CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(4); RETURN OLD; END';
		CREATE TRIGGER slow BEFORE DELETE ON halfway_entries FOR EACH ROW EXECUTE FUNCTION slow()`), s.Commit(t.Context(), &batch)); err != nil {
		t.Fatalf("a slow range: %v", err)
	}

	line.Silence()
	began := time.Now()
	if err := s.Commit(t.Context(), &batch); !errors.Is(err, fault.Unavailable) || time.Since(began) > 10*timeout {
		t.Errorf("on a dead connection: %v after %s", err, time.Since(began))
	}
}
