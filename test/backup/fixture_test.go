package backup

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

// A fixture is a folder testdata/format-N/ENGINE with these files, and the store as
// that engine keeps it. Its keys and CA were made for it alone.
const (
	backupFile   = "halfway.backup"
	expectedFile = "expected.json"
	pebbleFile   = "store.zip"
	postgresFile = "store.sql"
)

// expected is what the node that wrote a fixture said about it.
type expected struct {
	CA               string
	ConnectionString string
	Answers          []answer
}

type answer struct {
	Command []string
	Output  []any // one JSON value for each line
}

func ask(t *testing.T, c testbed.Client, command []string) (output []any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewBufferString(c.Run(slices.Concat(command, []string{"--json"})...)))
	for decoder.More() {
		var value any
		assert.OK(t, decoder.Decode(&value))
		output = append(output, value)
	}
	return output
}

// covers is equality, except that got may have fields that want's release lacked.
func covers(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, ok := got.(map[string]any)
		for name, value := range want {
			ok = ok && covers(fields[name], value)
		}
		return ok
	case []any:
		items, _ := got.([]any)
		return slices.EqualFunc(items, want, covers)
	default:
		return got == want
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	assert.OK(t, err)
	return content
}

func TestEveryEarlierFormatOpens(t *testing.T) {
	if *rewrite {
		writeFixtures(t)
	}
	t.Parallel()
	engines := emptyStores(t)
	for format := 1; format <= store.FormatVersion; format++ {
		for engine, empty := range engines {
			dir := fixtureDir(format, engine)
			t.Run(fmt.Sprintf("%d/%s/Store", format, engine), func(t *testing.T) {
				flags := empty()
				unpack(t, dir, flags)
				checkFixture(t, dir, flags)
			})
			for target, empty := range engines {
				t.Run(fmt.Sprintf("%d/%s/BackupInto%s", format, engine, target), func(t *testing.T) {
					flags := empty()
					testbed.NewClient(t).Run(append([]string{"restore", filepath.Join(dir, backupFile)}, flags...)...)
					checkFixture(t, dir, flags)
				})
			}
		}
	}
}

func fixtureDir(format int, engine string) string {
	return filepath.Join("testdata", fmt.Sprint("format-", format), engine)
}

func unpack(t *testing.T, dir string, flags []string) {
	if flags[0] == "--store" {
		assert.OK(t, pgtest.Exec(flags[1], string(read(t, filepath.Join(dir, postgresFile)))))
		return
	}
	archive, err := zip.OpenReader(filepath.Join(dir, pebbleFile))
	assert.OK(t, err)
	defer archive.Close()
	assert.OK(t, os.CopyFS(filepath.Join(flags[1], "store"), archive))
}

func checkFixture(t *testing.T, dir string, flags []string) {
	var want expected
	assert.OK(t, json.Unmarshal(read(t, filepath.Join(dir, expectedFile)), &want))
	node := testbed.StartNode(t, flags...)
	if string(read(t, node.CAFile)) != want.CA {
		t.Error("the CA has changed")
	}
	for _, answer := range want.Answers {
		if got := ask(t, node.Operator, answer.Command); !covers(got, answer.Output) {
			t.Errorf("%q:\n got %.2000s\nwant %.2000s", answer.Command, fmt.Sprint(got), fmt.Sprint(answer.Output))
		}
	}

	connection, err := sas.ParseConnection(want.ConnectionString)
	assert.OK(t, err)
	connection.Host = node.Host
	holder := node.Operator.With("HALFWAY_CONNECTION_STRING=" + connection.Encode())
	holder.Run("send", "shop/orders", "new")
	if got := bodies(holder, "shop/orders"); len(got) < 2 || got[len(got)-1] != "new" {
		t.Errorf("the old key received %.100q", got)
	}
}
