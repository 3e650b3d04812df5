package docs_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/test/tools/tunnelload/load"
)

// Only the addresses differ from what the page says.
func TestThreeNodesAreRestartedBehindEachBalancer(t *testing.T) {
	t.Parallel()
	database := pgtest.Start(t)
	for language, command := range map[string]func(t *testing.T, config string) *exec.Cmd{
		"haproxy": func(t *testing.T, config string) *exec.Cmd {
			return exec.Command("/usr/sbin/haproxy", "-db", "-f", testbed.TempFile(t, config+"\n"))
		},
		"nginx": func(t *testing.T, config string) *exec.Cmd {
			const around = "load_module /usr/lib/nginx/modules/ngx_stream_module.so; daemon off; master_process off; pid %s; events {}\n%s"
			return exec.Command("/usr/sbin/nginx", "-e", "stderr", "-c", testbed.TempFile(t, fmt.Sprintf(around, filepath.Join(t.TempDir(), "pid"), config)))
		},
	} {
		store := database.NewDatabase()
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			front := testbed.FreeAddress(t)
			var nodes []*testbed.Node
			swaps := []string{"bind :7443", "bind " + front, "listen 7443", "listen " + front}
			for i := range 3 {
				node := testbed.StartNode(t, "--store", store, "--host", front, "--drain-timeout", "1s")
				_, admin, _ := net.SplitHostPort(node.Admin)
				said := fmt.Sprintf("10.0.0.%d:7443", i+1)
				nodes, swaps = append(nodes, node), append(swaps, said+" check port 7080", node.Address+" check port "+admin, said, node.Address)
			}
			config := strings.NewReplacer(swaps...).Replace(readPage(t, "docs/cluster.md").block(t, "Behind a balancer", language, 0).text)
			if strings.Contains(config, "10.0.0.") || strings.Contains(config, ":7443") || strings.Contains(config, " 7443") {
				t.Fatalf("an address is not the test's own:\n%s", config)
			}
			testbed.Start(t, command(t, config))
			restartInTurn(t, nodes)
		})
	}
}

// restartInTurn stops the first node, kills the second and stops the third, under a tunnel, an HTTP endpoint and a queue.
func restartInTurn(t *testing.T, nodes []*testbed.Node) {
	user := nodes[0].Operator
	testbed.Eventually(t, "the balancer passes requests", func() bool { return user.Try("queue", "create", "orders").Status == 0 })
	user.Run("send", "orders", "kept")
	backend := assert.Must(load.Serve("127.0.0.1:0"))(t)
	defer backend.Close()
	user.Serve("expose", "echo", backend.Addr(), "--no-direct")
	user.Serve("expose", "site", "http://localhost:"+startWebServer(t, "site"), "--public")
	connect := user.Serve("connect", "echo", "--no-direct")
	assert.Equal(t, "the carrier", connect.Event("route")["carrier"], "spliced")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	held := assert.Must(load.Hold(ctx, connect.Address, testbed.Patience, 20*time.Millisecond))(t)

	for i, node := range nodes {
		if i == 1 {
			node.Kill()
		} else {
			assert.Equal(t, "the exit status", node.Stop(), 0)
		}
		for range nodes {
			user.Run("whoami") // whichever node's turn it is
		}
		before := held.Verified()
		testbed.Eventually(t, "the connection carries more", func() bool { return held.Verified() > before })
		node.Restart()
	}
	cancel()
	assert.Must(held.Wait())(t)
	testbed.Eventually(t, "the endpoint answers", func() bool {
		answer, _ := testbed.TryFetch(t.Context(), nodes[0].HTTP(), http.MethodGet, nodes[0].URL("/site/a"), "")
		return strings.HasPrefix(answer.Body, "site: GET /a")
	})
	testbed.Eventually(t, "the message is still there", func() bool { return strings.Contains(user.Try("peek", "orders").Stdout, "kept") })
}
