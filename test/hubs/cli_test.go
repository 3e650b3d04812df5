package hubs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/testbed"
)

func (r rig) tail(flags ...string) string {
	r.Helper()
	return strings.Join(strings.Fields(r.cli.Run(append([]string{"hub", "tail", hub, "--no-follow"}, flags...)...)), " ")
}

func (r rig) exits(status int, says string, args ...string) {
	r.Helper()
	result := r.cli.Try(args...)
	same(r, "the status after "+result.Stderr, result.Status, status)
	r.mentions(result.Stderr, says)
}

func TestTailStartsWhereItIsTold(t *testing.T) {
	r := start(t, "--partitions", "1")
	const all = "a b c d e f g h i j k l"
	r.cli.WithInput(strings.ReplaceAll(all, " ", "\r\n")).Run("send", hub, "--lines", "-p", "n=1")
	same(r, "by default", r.tail(), all[4:])
	for from, want := range map[string]string{"start": all, "end": "", "11": "l", "1h": all, "2200-01-01T00:00:00Z": ""} {
		same(r, from, r.tail("--from", from), want)
	}
	r.exits(2, "give start, end", "hub", "tail", hub, "--from", "noon")
	r.exits(2, "choose from 0 to 0", "hub", "tail", hub, "--partition", "1")
	r.exits(1, "nothing at", "hub", "tail", "missing")
	r.exits(1, "halfway hub tail", "receive", hub)
	r.exits(1, "cannot hold an event back", "send", hub, "late", "--delay", "1h")

	r.cli.Run("queue", "create", "copy")
	r.exits(1, "only a hub", "hub", "tail", "copy")
	r.cli.WithInput(r.cli.Run("hub", "tail", hub, "--from", "start", "-n", "1", "--json")).Run("send", "copy", "--json-lines")
	r.mentions(r.cli.Run("receive", "copy", "--json"), `"Body":"a"`, `"n":1`)
}

func TestTailResumesFromItsGroup(t *testing.T) {
	r := start(t)
	var want []string
	for i := range 8 {
		want = append(want, fmt.Sprint(i))
		r.cli.Run("send", hub, want[i])
	}
	got := strings.Fields(r.tail("--group", "g", "--count", "3"))
	same(r, "the lag", r.state().Hub.Groups[0].Lag, 5)
	r.node.Restart()
	got = append(got, strings.Fields(r.tail("--group", "G"))...)
	same(r, "each event once", slices.Sorted(slices.Values(got)), want)

	following := r.cli.Start("hub", "tail", hub, "--group", "g")
	for _, body := range []string{"before", "after"} {
		r.cli.Run("send", hub, body)
		testbed.Eventually(t, body+" is printed", func() bool { return strings.Contains(following.Output(), body) })
		if body == "before" {
			r.node.Restart()
		}
	}
	same(r, "the status on an interrupt", following.Stop(), 0)
	same(r, "lines printed", strings.Count(following.Output(), "\n"), 2)
	same(r, "what is left", r.tail("--group", "g"), "")

	r.exits(2, "--yes", "hub", "forget", hub, "g")
	r.cli.Run("hub", "forget", hub, "g", "--yes")
	same(r, "events for a forgotten group", len(strings.Fields(r.tail("--group", "g"))), 10)
}

func TestTailSaysWhatRetentionTook(t *testing.T) {
	r := start(t, "--partitions", "1")
	r.check(r.send(r.producer(), to("0"), "a", "b", "c"))
	r.tail("--group", "g", "--count", "1")
	r.cli.Run("hub", "update", hub, "--retention", "1s")
	testbed.Eventually(t, "all has expired", func() bool { return r.state().Counts.Active == 0 })
	r.exits(0, "events=2", "hub", "tail", hub, "--group", "g", "--no-follow")
}

func TestHubsAreManagedLikeOtherEntities(t *testing.T) {
	r := start(t, "--partitions", "8", "--retention", "2d", "--retention-size", "1GiB")
	r.exits(2, "from 1 to 32", "hub", "create", "wide", "--partitions", "33")
	r.exits(2, "partitions are fixed", "hub", "update", hub, "--partitions", "9")
	r.exits(2, "choose a queue or a topic", "queue", "create", "q", "--forward-to", hub)

	file := filepath.Join(t.TempDir(), "entities.json")
	exported := r.cli.Run("export")
	r.check(os.WriteFile(file, []byte(exported), 0o600))
	r.cli.Run("hub", "update", hub, "--retention", "never", "--retention-size", "unlimited")
	same(r, "the changes", testbed.JSON[[]schema.Change](r.cli, "apply", file), []schema.Change{
		{Action: "update", Kind: schema.Hub, Path: hub, Settings: []string{"retention", "retentionSize"}},
	})
	r.cli.Run("send", hub, "a")
	r.exits(2, "--yes", "hub", "delete", hub)
	r.cli.Run("hub", "delete", hub, "--yes")
	r.cli.Run("apply", file)
	same(r, "the export", r.cli.Run("export"), exported)
	same(r, "the list", strings.Fields(r.cli.Run("hub", "list")), []string{"PATH", "EVENTS", "READERS", "BYTES", hub, "0", "0", "0"})
}

func TestApplyReadsTheEmulatorsFile(t *testing.T) {
	r := start(t, "--partitions", "2")
	file := filepath.Join(t.TempDir(), "Config.json")
	r.check(os.WriteFile(file, []byte("\uFEFF"+`{"UserConfig": {"NamespaceConfig": [{"Type": "EventHub", "Name": "ns", "Entities": [
		{"Name": "`+hub+`", "PartitionCount": "2", "ConsumerGroups": [{"Name": "g"}]}, {"Name": "wide", "PartitionCount": 9}]}]}}`+"\r\n"), 0o600))
	same(r, "the changes", testbed.JSON[[]schema.Change](r.cli, "apply", file), []schema.Change{{Action: "create", Kind: schema.Hub, Path: "wide"}})
	same(r, "partitions", *testbed.JSON[schema.Entity](r.cli, "hub", "show", "wide").Partitions, 9)
}
