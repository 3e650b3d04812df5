package sidecar

import (
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	t.Parallel()
	const secret = "c2VjcmV0c2VjcmV0"
	const key = "Endpoint=sb://127.0.0.1:1/;SharedAccessKeyName=k;SharedAccessKey=" + secret
	user := testbed.NewClient(t).With("HALFWAY_CONNECTION_STRING=" + key)
	db := expose("db", "5432") // four lines
	for text, want := range map[string]string{
		db + "shard = true":                               `line 5: unknown key "shard" in [[expose]]; did you mean "shared"?`,
		db + "shared = 'maybe'":                           `line 5: shared cannot be "maybe"; write true or false`,
		db + "port = 70000":                               "line 5: port cannot be",
		db + "port = 2000":                                "line 5: port opens the target to callers without a key; add public",
		db + "offline-grace = 5":                          "line 5: offline-grace cannot be \"5\"; write a duration",
		db + "transport = 'pigeon'":                       "line 5: transport",
		db + "host-header = 'x'":                          "line 5: host-header is for an HTTP target",
		db + "domain = ['a', 'b']":                        "line 5: domain takes one value",
		db + "allow-ip = []":                              "line 5: allow-ip is empty",
		db + "PATH = 'other'":                             `line 5: "path" is already set on line 2`,
		db + "admin = 7081":                               "line 5: admin is for the whole agent",
		db + "listed = yes":                               "line 5: this is not TOML",
		db + "domain = “a”":                               "line 5: this is not TOML: unexpected '“'",
		db + "listed\u00a0= true":                         `line 5: this is not TOML: unexpected '\u00a0'`,
		"\ncredentials = 'agent.toml'":                    "line 2: credentials from ",
		db + "[[exposes]]":                                `line 5: unknown section "exposes"`,
		db + "[connect]\npath = 'db'":                     "line 5: write [[connect]]",
		db + "[[expose]]\npath = 'web'":                   "line 5: the entry needs a target",
		db + "[[connect]]":                                "line 5: the entry needs a path",
		db + expose("DB", "1"):                            "line 5: the entry on line 1 already has the path db",
		db + expose("web", "ftp://x"):                     `line 7: "ftp://x" is not an address`,
		db + connect("db", "-"):                           `line 7: "-" is not an address`,
		db + connect("db", "1", "pin = 'x'"):              "line 8: ",
		connect("a", "1") + connect("b", "127.0.0.1:1"):   "line 5: the entry on line 1 already has the local address",
		expose("w", "http://x", "basic-auth-file = 'no'"): "line 4: basic-auth-file",
		"\npath = 'db'":                                   `line 2: unknown key "path" above the first`,
		"\nadmin = 'x'":                                   `line 2: "x" is not an address`,
		"\ncredentials = 'missing'":                       "line 2: cannot read the credentials",
		"\ncredentials = '" + key + "'":                   "line 2: credentials names a file",
		"\nca = 'agent.toml'":                             "line 2: the CA file holds no PEM certificate",
		"\nprofile = 'work'":                              `line 2: there is no profile "work"`,
	} {
		result := user.Try("agent", "--check", "--config", newFile(t, text))
		if result.Expect(t, 2, "agent.toml, "+want); strings.Contains(result.Stderr, secret) {
			t.Errorf("the secret is shown: %s", result.Stderr)
		}
	}
	user.Try("agent", "--config", newFile(t, db+"a = 1\n"+connect("db", "x"))).Expect(t, 2, "line 5", "line 8")

	_, example, _ := strings.Cut(projectFile(t, "docs/sidecar.md"), "```toml\n")
	example, _, _ = strings.Cut(example, "```")
	file := newFile(t, example)
	save(t, filepath.Join(filepath.Dir(file), "invite"), key)
	assert.Contains(t, user.Run("agent", "--check", "--config", file), "Entries: 3")

	_, example, _ = strings.Cut(projectFile(t, "packaging/kubernetes/sidecar.yaml"), "agent.toml: |\n")
	example, _, _ = strings.Cut(example, "---")
	save(t, file, strings.Replace(example, "/run/secrets/halfway/", "", 1))
	assert.Contains(t, user.Run("agent", "--check", "--config", file), "Entries: 2")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	own, target := node.Credentials(node.Operator), backend(t, 'a')
	for name, saved := range map[string]func(string) string{
		"notepad": func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
		"spaces":  func(text string) string { return "\n \t" + strings.ReplaceAll(text, "\n", " \t\n  ") },
		"utf16": func(text string) string {
			encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
			assert.OK(t, err)
			return encoded
		},
	} {
		folder, local := filepath.Join(t.TempDir(), "Mes réglages"), testbed.FreeAddress(t)
		save(t, filepath.Join(folder, "clé.txt"), saved(own.Secret+"\n"))
		save(t, filepath.Join(folder, "ca.pem"), saved(own.CA))
		_, port, _ := strings.Cut(local, ":")
		file := save(t, filepath.Join(folder, "agent.toml"), saved("# Café\nCredentials = 'clé.txt'\nCA = 'ca.pem'\nno_direct = true\n"+
			"connect = [{path = ' "+name+"/café ', local = "+port+"}]\n[[Expose]]\nPath = '"+name+"/café'\ntarget = '"+target+"'\n"))
		testbed.NewClient(t).Alone().Serve("agent", "--config", file)
		reach(t, local, 'a')
	}
}
