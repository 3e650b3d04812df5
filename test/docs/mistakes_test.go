package docs_test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestAMistakeInACommandLineNamesItsRemedy(t *testing.T) {
	t.Parallel()
	user := testbed.NewClient(t)
	for line, remedy := range map[string]string{
		"expose 5432":                                "Usage: halfway expose PATH TARGET [flags]\nExample: halfway expose office/db 5432",
		"key delete old":                             "choose from create, list, revoke,",
		"key extend old --expires 7d":                `unknown command "extend" for "halfway key"; choose from`,
		"expose a 22 --publik":                       "did you mean --public?",
		"queue create orders --max-delivery-count 5": "did you mean --max-deliveries?",
		"queue create orders --lock-duration 30s":    "did you mean --lock?",
		"logout": `there is no profile "default" (saved: none)`,
	} {
		user.Try(strings.Fields(line)...).Expect(t, 2, remedy)
	}
}

// A pair of backquotes in a flag's usage becomes the name of its value.
func TestEachFlagsValueIsNamedByOneWord(t *testing.T) {
	t.Parallel()
	c := newChecker(t)
	for _, command := range c.help(nil).commands {
		if found := regexp.MustCompile(`(?m)^ +(-\w, )?--\S+ \S+ \S.*`).FindString(c.user.Run(command, "--help")); found != "" {
			t.Errorf("halfway %s has: %s", command, found)
		}
	}
}

func TestALoginOnTheNodesMachineLeavesAWayBackToTheOperatorsKey(t *testing.T) {
	t.Parallel()
	user, admin := testbed.NewClient(t), freePort(t)
	assert.Equal(t, "the admin address", user.Serve("serve", "--listen", testbed.FreeAddress(t), "--admin", admin).Ready["admin"], "127.0.0.1:"+admin)
	user.Run("health", "--admin", admin)
	invite := func(name string) string {
		return testbed.JSON[testbed.Issued](user, "key", "create", name, "--rights", "send", "--path", "/", "--expires", "1w", "--profile", "operator").Invite
	}
	assert.Equal(t, "the first login's notes", user.Try("login", invite("first")).Stderr, "")
	user.Try("login", invite("second")).Expect(t, 0, "replaces the login with key first")
	user.Try("key", "list").Expect(t, 3, "lacks the manage right", "pass --profile operator")
	user.Run("logout")
	assert.Contains(t, user.Run("key", "list"), "first", "second")
}

func TestAnInviteYieldsTheCA(t *testing.T) {
	t.Parallel()
	node, user := testbed.StartNode(t), testbed.NewClient(t)
	user.Run("login", testbed.JSON[testbed.Issued](node.Operator, "key", "create", "guest", "--rights", "send", "--path", "a").Invite)
	assert.Equal(t, "the CA", user.Run("ca"), string(assert.Must(os.ReadFile(node.CAFile))(t)))
}

func TestAMistakeAgainstANodeNamesItsRemedy(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	user, web := node.Operator, startWebServer(t, "web")
	user.Serve("expose", "lyon/api", "http://localhost:"+web)
	user.Serve("expose", "lyon/bare", web)
	get := func(path, authorization string) string {
		return testbed.Fetch(t, node.HTTP(), http.MethodGet, node.URL(path), "", "Authorization", authorization).Body
	}
	assert.Contains(t, get("/lyon/api/stock", "Bearer "+user.Token("/")), "just the text from: halfway token")
	assert.Contains(t, get("/lyon/bare/stock", user.Token("/")), "expose a web server as http://HOST:PORT")
	assert.Contains(t, user.Shell("curl -s --proxy "+user.Serve("proxy", "0").Address+" http://lyon.api/").Output(), "read backwards")
	user.Try("expose", "hooks", "http://localhost:3000/hook").Expect(t, 2, "have callers add the path")

	user.Run("topic", "create", "events")
	user.Try("subscription", "create", "events", "none", "--filter", `region = "eu"`).Expect(t, 0, "For the text, write 'x'")
	assert.Equal(t, "the notes on a right filter", user.Try("subscription", "create", "events", "odd", "--filter", `"a b" = 'c="d"'`).Stderr, "")
	user.WithInput(`{"Body": "a"} {"Body": "b"}`).Try("send", "events", "--json-lines").Expect(t, 2, "line 1", "more follows")
	user.Try("peek", "events").Expect(t, 0, "events/subscriptions/NAME")
}

func TestMistakesInAClusterAreNoticed(t *testing.T) {
	t.Parallel()
	database := pgtest.Start(t).NewDatabase()
	first := testbed.StartNode(t, "--store", database)
	astray := testbed.StartNode(t, "--store", database, "--advertise", testbed.FreeAddress(t))
	listed := first.Operator.Run("node", "list")
	if strings.Count(listed, " ready ") != 1 || strings.Count(listed, " unreachable ") != 1 {
		t.Errorf("with one node at a wrong address:\n%s", listed)
	}
	first.AwaitLog("check its --advertise")

	astray.Stop()
	forgetful := []string{"serve", "--data", astray.DataDir, "--listen", astray.Address, "--admin", astray.Admin}
	testbed.NewClient(t).Try(forgetful...).Expect(t, 2, "last ran with --store")
	assert.OK(t, os.Remove(filepath.Join(astray.DataDir, "uses-postgresql")))
	testbed.NewClient(t).Serve(forgetful...)
}
