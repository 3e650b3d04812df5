package backup

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

var rewrite = flag.Bool("rewrite", false, "first write the fixtures of the current format anew")

// fill stores one of everything, and returns the commands that show it.
func fill(node *testbed.Node) (questions [][]string) {
	run := func(lines string) {
		for line := range strings.Lines(strings.TrimSpace(lines)) {
			node.Operator.Run(strings.Fields(line)...)
		}
	}
	run(`
		queue create shop/orders --lock 45s --max-deliveries 4 --detect-duplicates --metadata café
		send shop/orders completed
		send shop/orders dead
		send shop/orders deferred
		send shop/orders plain --id one --label first --content-type text/plain -p colour=red -p size=3 -p rush=true
		send shop/orders scheduled --at 2200-01-01T00:00:00Z
		send shop/orders ` + strings.Repeat("large", 2000) + `
		receive shop/orders
		receive shop/orders --then dead-letter --reason broken
		receive shop/orders --then defer
		queue create shop/carts --sessions
		send shop/carts apple --session ann
		hub create log --partitions 1 --retention never
		send log first --partition-key boiler -p celsius=21
		send log ` + strings.Repeat("long", 300) + `
		hub tail log --group archive --count 1`)
	node.Restart() // so that the embedded store has both sorted files and a log
	run(`
		topic create events
		subscription create events all
		subscription create events big --filter size>2 --action SET[seen]=1
		send events small -p size=1
		send events big -p size=5 -p colour=blue
		send log last
		namespace create acme
		queue create jobs --namespace acme
		send jobs tenant --namespace acme`)
	for line := range strings.Lines(strings.TrimSpace(`
		export
		export --namespace acme
		peek shop/orders
		peek shop/orders --dead-letter
		peek shop/carts --session ann
		peek events/subscriptions/all
		peek events/subscriptions/big
		hub show log
		hub tail log --from start --count 1
		hub tail log --from 1 --no-follow
		peek jobs --namespace acme`)) {
		questions = append(questions, strings.Fields(line))
	}
	return questions
}

func writeFixtures(t *testing.T) {
	for engine, empty := range emptyStores(t) {
		dir, flags := fixtureDir(store.FormatVersion, engine), empty()
		assert.OK(t, os.RemoveAll(dir))
		assert.OK(t, os.MkdirAll(dir, 0o755))
		write := func(name string, content []byte) {
			assert.OK(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
		}

		node := testbed.StartNode(t, flags...)
		want := expected{CA: string(read(t, node.CAFile)), ConnectionString: node.Operator.Key("shop", "listen,send", "shop").ConnectionString()}
		for _, question := range fill(node) {
			want.Answers = append(want.Answers, answer{question, ask(t, node.Operator, question)})
		}
		text, err := json.MarshalIndent(want, "", " ")
		assert.OK(t, err)
		write(expectedFile, append(text, '\n'))
		write(backupFile, []byte(node.Operator.Run("backup", "-")))
		node.Stop()

		if flags[0] == "--store" {
			write(postgresFile, dumpDatabase(t, flags[1]))
		} else {
			write(pebbleFile, zipFolder(t, filepath.Join(flags[1], "store")))
		}
	}
}

// dumpDatabase returns plain SQL, without what only psql or some servers take.
func dumpDatabase(t *testing.T, url string) []byte {
	dump, err := exec.Command(pgtest.Program("pg_dump"), "--inserts", "--no-owner", url).Output()
	assert.OK(t, err)
	return regexp.MustCompile(`(?m)^(\\.*|--.*|SET \w+_timeout.*|)\n`).ReplaceAll(dump, nil)
}

func zipFolder(t *testing.T, dir string) []byte {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	assert.OK(t, w.AddFS(os.DirFS(dir)))
	assert.OK(t, w.Close())
	return archive.Bytes()
}
