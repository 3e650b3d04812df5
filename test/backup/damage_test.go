package backup

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestADamagedIndexIsConfinedAndLeftBehind(t *testing.T) {
	t.Parallel()
	entities := filepath.Join(t.TempDir(), "entities.json")
	declare := func(lock string) {
		const manifest = `{"entities": [{"kind": "queue", "path": "bad", "sessions": true, "lock": %q}, {"kind": "queue", "path": "good"}]}`
		assert.OK(t, os.WriteFile(entities, fmt.Appendf(nil, manifest, lock), 0o600))
	}
	declare("30s")
	node := testbed.StartNode(t, "--apply", entities)
	web, token := node.HTTP(), node.Operator.Token("/")
	// Each restart puts what came before it in a file of its own. A long session id
	// makes a page so large that it is kept apart from the keys.
	marked := strings.Repeat("marked", 20)
	for i, session := range []string{marked, "intact"} {
		node.Restart()
		for range 31 + i { // a page, and the next
			answer := testbed.Fetch(t, web, "POST", node.URL("/bad/messages"), session, "Authorization", token, "BrokerProperties", `{"SessionId":"`+session+`"}`)
			assert.Same(t, "a send's status", answer.Status, http.StatusCreated)
		}
	}
	node.Operator.Run("send", "good", "before")
	node.Restart()
	node.Kill()
	for _, file := range assert.Must(filepath.Glob(filepath.Join(node.DataDir, "store", "*.blob")))(t) {
		data := assert.Must(os.ReadFile(file))(t)
		assert.OK(t, os.WriteFile(file, bytes.ReplaceAll(data, []byte(marked), bytes.ToUpper([]byte(marked))), 0o600))
	}

	declare("40s")
	node.Restart()
	node.AwaitLog("cannot apply the entities")
	node.Operator.Run("send", "good", "after")
	node.Operator.Try("peek", "bad").Expect(t, 1, "bad is out of service", "--skip-damaged")
	assert.Contains(t, node.Operator.Run("queue", "list"), "bad", "good")
	file, data := filepath.Join(t.TempDir(), "backup"), filepath.Join(t.TempDir(), "data")
	node.Operator.Try("backup", file).Expect(t, 1, "damaged", "--skip-damaged")
	node.Operator.Run("backup", file, "--skip-damaged")
	node.AwaitLog("backup skipped damaged records")

	node.Operator.Run("restore", file, "--data", data)
	restored := testbed.StartNode(t, "--data", data).Operator
	assert.Same(t, "the good queue", restored.Run("receive", "good")+restored.Run("receive", "good"), "beforeafter")
	assert.Contains(t, restored.Run("peek", "bad"), "intact")
}
