// Package backup tests backup and restore with the built binary, on both engines.
package backup

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/test/tools/tunnelload/load"
)

const senders = 4

// emptyStores returns, by engine, a way to get the flags that name a new store.
func emptyStores(t *testing.T) map[string]func() []string {
	server := pgtest.Start(t)
	return map[string]func() []string{
		"Pebble":     func() []string { return []string{"--data", filepath.Join(t.TempDir(), "data")} },
		"PostgreSQL": func() []string { return []string{"--store", server.NewDatabase()} },
	}
}

// sendNumbered has each sender post "SENDER NUMBER" in turn to path, until stop.
func sendNumbered(t *testing.T, node *testbed.Node, path string) (acknowledged *[senders]atomic.Int64, stop func()) {
	acknowledged = new([senders]atomic.Int64)
	client, token := node.HTTP(), node.Operator.Token(path)
	var group errgroup.Group
	var stopping atomic.Bool
	for sender := range senders {
		group.Go(func() error {
			const most = 5000
			for number := int64(0); !stopping.Load() && number < most; number++ {
				request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, node.URL("/"+path+"/messages"), strings.NewReader(fmt.Sprint(sender, number)))
				if err != nil {
					return err
				}
				request.Header.Set("Authorization", token)
				response, err := client.Do(request)
				if err != nil {
					return err
				}
				if response.Body.Close(); response.StatusCode != http.StatusCreated {
					return fmt.Errorf("send: %s", response.Status)
				}
				acknowledged[sender].Store(number + 1)
			}
			return nil
		})
	}
	return acknowledged, func() {
		stopping.Store(true)
		assert.OK(t, group.Wait())
	}
}

func bodies(c testbed.Client, path string, flags ...string) []string {
	text := c.Run(append([]string{"receive", path, "--count", "1000000", "--wait", "0s"}, flags...)...)
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}

func echoes(entrance string) bool {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	holding, err := load.Hold(ctx, entrance, 2*time.Second, 0)
	if err == nil {
		_, err = holding.Wait()
	}
	return err == nil
}

func TestABackupUnderLoadRestoresOnBothEngines(t *testing.T) {
	t.Parallel()
	engines := emptyStores(t)
	for from, source := range engines {
		t.Run("From"+from, func(t *testing.T) {
			t.Parallel()
			node := testbed.StartNode(t, source()...)
			operator, file := node.Operator, filepath.Join(t.TempDir(), "backup")
			operator.Run("topic", "create", "events")
			operator.Run("subscription", "create", "events", "a")
			operator.Run("subscription", "create", "events", "b")

			backend, err := load.Serve("127.0.0.1:0")
			assert.OK(t, err)
			defer backend.Close()
			agent := testbed.NewClient(t)
			agent.Run("login", testbed.JSON[testbed.Issued](operator, "key", "create", "site", "--rights", "listen,send", "--path", "/").Invite)
			agent.Serve("expose", "db", backend.Addr(), "--no-direct")
			entrance := agent.Serve("connect", "db", "--no-direct").Address

			acknowledged, stop := sendNumbered(t, node, "events")
			var before [senders]int64
			testbed.Eventually(t, "the senders are under way", func() bool {
				for sender := range senders {
					before[sender] = acknowledged[sender].Load()
				}
				return slices.Min(before[:]) >= 50
			})
			operator.Run("backup", file)
			stop()
			node.Kill()

			for to, target := range engines {
				flags := target()
				testbed.NewClient(t).Run(append([]string{"restore", file}, flags...)...)
				restored := testbed.StartNode(t, append(flags, "--listen", node.Address)...)
				// With the old node's key and CA.
				a, b := bodies(operator, "events/subscriptions/a"), bodies(operator, "events/subscriptions/b")
				if !slices.Equal(a, b) {
					t.Errorf("on %s the subscriptions differ: %d and %d messages", to, len(a), len(b))
				}
				checkNumbered(t, a, before)
				testbed.Eventually(t, "the agents work again on "+to, func() bool { return echoes(entrance) })
				restored.Kill()
			}
		})
	}
}

// checkNumbered wants each sender's messages in order with none missing.
func checkNumbered(t *testing.T, bodies []string, atLeast [senders]int64) {
	t.Helper()
	var next [senders]int64
	for _, body := range bodies {
		var sender, number int64
		if _, err := fmt.Sscan(body, &sender, &number); err != nil || number != next[sender] {
			t.Fatalf("got %q after %v", body, next)
		}
		next[sender]++
	}
	for sender := range senders {
		if next[sender] < atLeast[sender] {
			t.Errorf("restored %v messages, but %v were acknowledged before the backup began", next, atLeast)
		}
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	node, dir := testbed.StartNode(t), t.TempDir()
	operator := node.Operator
	good, absent := filepath.Join(dir, "good"), filepath.Join(dir, "absent")
	sound := operator.Run("backup", "-")
	write := func(name, content string) string {
		assert.OK(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	write("good", sound)
	operator.Run("restore", good, "--dry-run", "--data", absent)
	used := filepath.Join(dir, "used")
	operator.Run("restore", good, "--data", used)

	for _, c := range []struct {
		client testbed.Client
		args   []string
		status int
		says   string
	}{
		{operator.Key("manager", "manage", "/"), []string{"backup", absent}, 3, "operator"},
		{operator.Namespace("tenant"), []string{"backup", absent}, 3, "operator"},
		{operator, []string{"backup", dir}, 2, "is a folder"},
		{operator, []string{"backup", filepath.Join(absent, "file")}, 2, "cannot write in"},
		{operator, []string{"backup", write("notes", "notes")}, 1, "not a backup"},
		{operator, []string{"restore", write("cut", sound[:len(sound)-1]), "--data", absent}, 2, "cut short"},
		{operator, []string{"restore", write("changed", strings.Replace(sound, "invite", "invade", 1)), "--data", absent}, 2, "checksum"},
		{operator, []string{"restore", node.CAFile, "--data", absent}, 2, "not a Halfway backup"},
		{operator, []string{"restore", "-", "--data", absent}, 2, "save it as one"},
		{operator, []string{"restore", good, "--data", used}, 1, "not empty"},
		{operator, []string{"restore", good, "--data", node.DataDir}, 1, "stop the node"},
	} {
		if result := c.client.Try(c.args...); result.Status != c.status || !strings.Contains(result.Stderr, c.says) {
			t.Errorf("%q: %+v; want status %d and %q", c.args, result, c.status, c.says)
		}
		if _, err := os.Stat(absent); err == nil {
			t.Fatalf("%q left something behind", c.args)
		}
	}
	if answer := testbed.Fetch(t, node.HTTP(), http.MethodGet, node.URL("/$api/backup"), ""); answer.Status != http.StatusUnauthorized {
		t.Errorf("without a key: %+v", answer)
	}
}
