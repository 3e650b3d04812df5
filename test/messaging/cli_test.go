package messaging_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestEntityCommands(t *testing.T) {
	u := start(t)
	u.Run("queue", "create", "shop/größe 1", "--lock", "30s", "--ttl", "7d", "--max-size", "2GiB", "--sessions", "--metadata", "\x1b[2J")
	u.Run("queue", "update", "SHOP/Größe 1", "--max-deliveries", "3", "--ttl", "never")
	assert.Contains(t, u.Run("queue", "show", "shop/größe 1", "--json"), `"lock":"30s"`, `"maxDeliveries":3`, `"ttl":"never"`, `"maxSize":"2GiB"`, `"sessions":true`)
	assert.Contains(t, u.Run("queue", "show", "shop/größe 1"), `\x1b[2J`, "--lock")
	u.Run("queue", "create", "other")
	assert.Same(t, "the queues beneath shop", len(testbed.JSON[[]schema.Entity](u.Client, "queue", "list", "shop")), 1)
	u.Run("buffer", "create", "b")
	assert.Contains(t, u.Run("buffer", "show", "b", "--json"), `"capacity":10`, `"lifetime":"5m"`)

	u.fails(1, "already", "queue", "create", "other")
	u.fails(1, "is a queue", "topic", "delete", "other", "--yes")
	u.fails(1, "absent", "queue", "show", "absent")
	u.fails(2, "cannot be changed", "queue", "update", "other", "--sessions")
	u.fails(2, "not a duration", "queue", "create", "x", "--lock", "30")
	u.fails(2, "--max-deliveries", "queue", "create", "x", "--max-deliveries", "0")
	u.fails(2, "lifetime", "buffer", "create", "x", "--lifetime", "11m")
	u.fails(2, "reserved", "queue", "create", "$x")

	u.Run("send", "other", "precious")
	u.fails(2, "--yes", "queue", "delete", "other")
	u.fails(2, "--yes", "purge", "other")
	assert.Same(t, "the queue", u.Run("peek", "other"), "precious\n")
	u.Run("queue", "delete", "other", "--yes")
	u.Run("buffer", "delete", "b")
}

func TestSendAndReceive(t *testing.T) {
	u := start(t)
	u.Run("queue", "create", "q", "--max-message-size", "8MiB")
	binary := "\xef\xbb\xbf" + strings.Repeat("\x00\xff\r\n", 1<<20)
	u.WithInput(binary).Run("send", "q")
	assert.Same(t, "the body is intact", u.Run("receive", "q") == binary, true)
	u.fails(1, "no message", "receive", "q", "--wait", "50ms")

	u.Run("send", "q", "hello", "--id", "7", "--label", "é", "--content-type", schema.BatchType, "-p", "camelCase=5", "-p", "zip:string=10115", "-p", "a:b=c=d")
	line := u.Run("receive", "q", "--json")
	u.WithInput(line).Run("send", "q", "--json-lines")
	for _, got := range []string{line, u.Run("receive", "q", "--json")} {
		assert.Contains(t, got, `"Body":"hello"`, `"MessageId":"7"`, `"Label":"é"`, schema.BatchType, `{"camelCase":5,"zip":"10115","a:b":"c=d"}`)
	}

	u.Run("send", "q", "later")
	number := testbed.JSON[schema.Message](u.Client, "receive", "q", "--then", "defer").BrokerProperties.SequenceNumber
	assert.Same(t, "the deferred body", u.Run("receive", "q", "--deferred", fmt.Sprint(number)), "later")
	number = testbed.JSON[schema.BrokerProperties](u.Client, "send", "q", "never", "--delay", "1h").SequenceNumber
	u.Run("cancel", "q", fmt.Sprint(number))
	assert.Same(t, "what is left", u.counts("q"), schema.Counts{})
}

func TestReceiveKeepsWhatItCouldNotPrint(t *testing.T) {
	u := start(t)
	u.Run("queue", "create", "q")
	u.send("q", "precious")
	readOnly, err := os.Open(testbed.TempFile(t, ""))
	if err != nil {
		t.Fatal(err)
	}
	defer readOnly.Close()
	gone, pipe, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	gone.Close()
	defer pipe.Close()
	for _, output := range []*os.File{readOnly, pipe} {
		command := u.Command("receive", "q")
		command.Stdout = output
		assert.Same(t, "the status", testbed.Start(t, command).Wait(), 1)
	}
	kept := u.expect(200, "DELETE", "/q/messages/head?timeout=0", "")
	assert.Same(t, "the message", fmt.Sprint(kept.Body, system(t, kept).DeliveryCount), "precious1")
}

func TestReceiveRenewsItsLockWhileItsReaderIsSlow(t *testing.T) {
	u := start(t)
	u.Run("queue", "create", "q", "--lock", "4s")
	body := strings.Repeat("x", 200<<10) // more than a pipe holds
	u.send("q", body)
	output, pipe, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	command := u.Command("receive", "q")
	command.Stdout = pipe
	receiver := testbed.Start(t, command)
	pipe.Close()
	testbed.Eventually(t, "it is locked", func() bool { return u.counts("q").Locked == 1 })
	u.expect(204, "POST", "/q/messages/head?timeout=5", "")
	assert.Same(t, "the output's length", len(assert.Must(io.ReadAll(output))(t)), len(body))
	assert.Same(t, "the status", receiver.Wait(), 0)
	assert.Same(t, "what is left", u.counts("q").Messages(), 0)
}

func TestBulkSendPurgeAndResubmit(t *testing.T) {
	u := start(t)
	u.Run("queue", "create", "q")
	var lines strings.Builder
	for i := range 25_000 {
		fmt.Fprintf(&lines, "%d\n", i)
	}
	assert.Same(t, "the report", u.WithInput("\uFEFF"+strings.ReplaceAll(lines.String(), "\n", "\r\n")).Run("send", "q", "--lines"), "Sent 25000 messages.\n")
	head, _, _ := strings.Cut(lines.String(), "600\n")
	assert.Same(t, "peeked", u.Run("peek", "q", "-n", "600"), head)
	assert.Same(t, "received", u.Run("receive", "q", "-n", "600", "--then", "dead-letter", "--reason", "Bad"), head)
	assert.Same(t, "the report", u.Run("purge", "q", "--yes"), "Purged 24400 messages.\n")
	assert.Same(t, "a dead letter", u.Run("receive", "q", "--dead-letter"), "0")
	assert.Same(t, "the report", u.Run("resubmit", "q"), "Resubmitted 599 messages.\n")
	assert.Same(t, "resubmitted", u.Run("receive", "q", "-n", "1000", "--wait", "0s"), head[2:])

	result := u.WithInput("a\nb\n"+strings.Repeat("x", 300<<10)+"\nc\n").Try("send", "q", "--lines")
	assert.Contains(t, result.Stderr, "sent 2 messages, then")
	assert.Same(t, "the lines before the large one", u.drain("q"), []string{"a", "b"})

	u.Run("buffer", "create", "b", "--capacity", "3")
	reader := u.Start("receive", "b", "-n", "20")
	u.WithInput(strings.Repeat("x\n", 20)).Run("send", "b", "--lines")
	assert.Same(t, "lines through a small buffer", fmt.Sprint(reader.Wait(), strings.Count(reader.Output(), "\n")), "0 20")
}

func TestReceiveFromSessions(t *testing.T) {
	u := start(t)
	u.Run("queue", "create", "q", "--sessions")
	for _, m := range []string{"a1", "b1", "a2", "c1"} {
		u.Run("send", "q", m, "--session", m[:1])
	}
	assert.Same(t, "peeked", u.Run("peek", "q", "--session", "a"), "a1\na2\n")
	assert.Same(t, "one session", u.Run("receive", "q", "--session", "b"), "b1")
	assert.Same(t, "any session", u.Run("receive", "q", "-n", "3"), "a1\na2\nc1\n")
}

func TestTopicsRulesAndForwarding(t *testing.T) {
	u := start(t)
	u.Run("topic", "create", "t")
	u.Run("queue", "create", "audit")
	u.Run("subscription", "create", "t", "all", "--forward-to", "audit")
	u.Run("subscription", "create", "t", "big", "--filter", "size > 3", "--action", "SET size = size * 2")
	u.Run("subscription", "create", "t/subscriptions/each", "--match", "sys.Label=x", "--copy-per-rule")
	u.Run("rule", "create", "t", "each", "red", "--filter", "colour = 'blue'")
	u.Run("rule", "update", "t", "each", "red", "--filter", "colour = 'red'")
	u.fails(2, "line 1, column 8", "subscription", "create", "t", "bad", "--filter", "size > > 3")
	u.fails(1, "already", "rule", "create", "t", "each", "red")
	assert.Contains(t, u.Run("rule", "list", "t", "each"), "$Default", `{"label":"x"}`, "colour = 'red'")
	assert.Same(t, "the subscriptions", len(testbed.JSON[[]schema.Entity](u.Client, "subscription", "list", "t")), 3)

	u.Run("send", "t", "one", "-p", "size=5", "-p", "colour=red", "--label", "x")
	u.Run("send", "t", "two", "-p", "size=large")
	assert.Same(t, "forwarded", u.drain("audit"), []string{"one", "two"})
	assert.Same(t, "a copy for each rule", u.drain("t/subscriptions/each"), []string{"one", "one"})
	assert.Contains(t, u.Run("receive", "t/subscriptions/big", "--json"), `"size":10`, `"RuleName":"$Default"`)
	assert.Contains(t, u.Run("peek", "t/subscriptions/big", "--dead-letter", "--json"), `"two"`, "FilterException")

	u.fails(2, "sys.Label", "rule", "try", "--match", "sys.Subject=x")
	assert.Contains(t, u.Run("rule", "try", "--match", "sys.CorrelationId=1.50", "--correlation-id", "1.50"), "true")
	u.Run("rule", "delete", "t", "each", "red")
	u.fails(1, "red", "rule", "show", "t", "each", "red")
	u.fails(2, "--yes", "topic", "delete", "t")
	assert.Contains(t, u.Run("rule", "try", "--filter", "n % 2 = 0", "--action", "SET n = n + 1", "-p", "n=4"), "true", `"n":5`)
	assert.Contains(t, u.expect(200, "POST", schema.TrialPath, `{"rule": {"filter": "n > 1"}, "message": {"UserProperties": {"n": "x"}}}`).Body, `"matches":false`, "a string and a number")
}

const entitiesFile = `{"entities": [
	{"kind": "subscription", "path": "news/subscriptions/eu", "forwardTo": "jobs", "rules": [{"name": "r", "filter": "region = @r", "parameters": {"@r": "eu"}}]},
	{"kind": "queue", "path": "jobs", "lock": "20s", "forwardDeadLettersTo": "failed"},
	{"kind": "topic", "path": "news", "maxSize": "2GiB"},
	{"kind": "subscription", "path": "news/subscriptions/none", "rules": []},
	{"kind": "buffer", "path": "inbox", "capacity": 3},
	{"kind": "queue", "path": "failed"}
]}`

func TestApplyAndExport(t *testing.T) {
	u := start(t)
	file := testbed.TempFile(t, entitiesFile)
	assert.Contains(t, u.Run("apply", file, "--dry-run"), "Would make 6 changes")
	assert.Same(t, "after a dry run", u.Run("export", "--json"), `{"entities":[]}`+"\n")
	assert.Contains(t, u.Run("apply", file), "Made 6 changes")
	assert.Contains(t, u.Run("apply", file), "Made 0 changes")

	exported := u.Run("export")
	restored := operatorOf(t, testbed.StartNode(t, "--apply", testbed.TempFile(t, exported)))
	assert.Same(t, "the export of a node started from an export", restored.Run("export"), exported)
	restored.Run("send", "news", "hello", "-p", "region=eu")
	assert.Same(t, "routed", restored.drain("jobs"), []string{"hello"})
	assert.Same(t, "a subscription without rules", restored.drain("news/subscriptions/none"), nil)

	changed := strings.NewReplacer(`"lock": "20s", `, "", `"name": "r"`, `"name": "s"`).Replace(entitiesFile)
	assert.Same(t, "the changes", testbed.JSON[[]schema.Change](u.WithInput(changed), "apply", "-"), []schema.Change{
		{Action: "update", Kind: "queue", Path: "jobs", Settings: []string{"lock"}},
		{Action: "update", Kind: "subscription", Path: "news/subscriptions/eu", Settings: []string{"rules"}},
	})

	before := u.Run("export")
	for says, last := range map[string]string{
		"column 3":  `{"kind": "subscription", "path": "news/subscriptions/x", "rules": [{"name": "r", "filter": "a b"}]}`,
		"lock":      `{"kind": "queue", "path": "x", "lock": "1h"}`,
		"nowhere":   `{"kind": "queue", "path": "x", "forwardTo": "nowhere"}`,
		"sessions":  `{"kind": "queue", "path": "jobs", "sessions": true}`,
		"capacity":  `{"kind": "queue", "path": "x", "capacity": 1}`,
		"twice":     `{"kind": "queue", "path": "Fresh"}`,
		"beneath":   `{"kind": "queue", "path": "fresh/x"}`,
		"no topic":  `{"kind": "subscription", "path": "absent/subscriptions/x"}`,
		"is a topi": `{"kind": "queue", "path": "news"}`,
	} {
		result := u.WithInput(`{"entities": [{"kind": "queue", "path": "fresh"}, `+last+`]}`).Try("apply", "-")
		if result.Status == 0 || !strings.Contains(result.Stderr, says) {
			t.Errorf("%s: status %d, %q; want %q", last, result.Status, result.Stderr, says)
		}
	}
	assert.Same(t, "the entities after bad files", u.Run("export"), before)
	u.fails(2, "line 1", "serve", "--data", t.TempDir(), "--listen", testbed.FreeAddress(t), "--admin", testbed.FreeAddress(t), "--apply", testbed.TempFile(t, "{"))
}

func TestServeAppliesTheEmulatorsConfig(t *testing.T) {
	u := start(t, "--apply", testbed.TempFile(t, "\uFEFF"+`{"UserConfig": {"Namespaces": [{"Name": "sbemulatorns",
		"Queues": [{"Name": "queue.1", "Properties": {"LockDuration": "PT1M", "DuplicateDetectionHistoryTimeWindow": "PT20S", "ForwardTo": ""}}],
		"Topics": [{"Name": "topic.1", "Subscriptions": [{"Name": "sub.1", "Properties": {"ForwardTo": "queue.1"}, "Rules": [
			{"Name": "r", "Properties": {"FilterType": "Correlation", "CorrelationFilter": {"ContentType": "application/json"}}}]}]}]}]}}`))
	u.send("topic.1", "no")
	u.send("topic.1", "{}", "Content-Type", "application/json")
	u.node.Restart()
	assert.Same(t, "the queue", u.Run("receive", "queue.1", "-n", "5", "--wait", "0s"), "{}\n")
}
