package load

import (
	"context"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"testing"
	"time"
)

func backend(t *testing.T) string {
	t.Helper()
	b, err := Serve("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Close() })
	return b.Addr()
}

func failedChecks(addr string) (names []string) {
	for _, check := range Checks(addr, 30*time.Second) {
		if check.Run() != nil {
			names = append(names, check.Name)
		}
	}
	return names
}

func TestPlainTCPPassesEverything(t *testing.T) {
	t.Parallel()
	addr := backend(t)
	if failed := failedChecks(addr); failed != nil {
		t.Errorf("failed: %q", failed)
	}

	results, err := Run(addr, Plan{Duration: 200 * time.Millisecond, Watch: map[string][]int{"self": {os.Getpid()}}})
	if err != nil || results["up_8_mb_s"] <= 0 || results["connect_16_per_s"] <= 0 || results["down_1_self_cpu_s_gb"] <= 0 || results["self_peak_rss_mb"] <= 0 {
		t.Errorf("Run = %v, %v", results, err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	holding, err := Hold(ctx, addr, 30*time.Second, time.Millisecond)
	cancel()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := holding.Wait(); err != nil || holding.Verified() == 0 {
		t.Errorf("Hold verified %d bytes: %v", holding.Verified(), err)
	}
}

// A tunnel that closes both ways at the first end of either is the usual mistake.
func TestACarelessTunnelIsCaught(t *testing.T) {
	t.Parallel()
	addr := backend(t)
	entrance, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var copies sync.WaitGroup
	defer copies.Wait()
	defer entrance.Close()
	copies.Go(func() {
		for {
			near, err := entrance.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", addr)
			if err != nil {
				near.Close()
				continue
			}
			for _, pair := range [][2]net.Conn{{near, far}, {far, near}} {
				copies.Go(func() {
					_, _ = io.Copy(struct{ io.Writer }{pair[0]}, struct{ io.Reader }{pair[1]})
					near.Close()
					far.Close()
				})
			}
		}
	})
	want := []string{"half-close-by-client", "half-close-by-backend", "reset-by-client", "reset-by-backend"}
	if failed := failedChecks(entrance.Addr().String()); !slices.Equal(failed, want) {
		t.Errorf("failed: %q, want %q", failed, want)
	}
}
