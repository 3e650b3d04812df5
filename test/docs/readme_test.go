package docs_test

import (
	"net/url"
	"strconv"
	"strings"
	"testing"

	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

// Only the ports differ from what the README says.
func TestReadmeWithRealSSHAndPsqlAndCurl(t *testing.T) {
	t.Parallel()
	sshPort, bin := startSSH(t)
	database, err := url.Parse(pgtest.Start(t).NewDatabase())
	assert.OK(t, err)
	free := testbed.FreePorts(t, 2)
	ports := strings.NewReplacer("15432", strconv.Itoa(free), "18080", strconv.Itoa(free+1),
		"5432", database.Port(), " 22", " "+sshPort, "8080", startWebServer(t, "the wiki"))

	password, _ := database.User.Password()
	reader := newReader(t, bin).With("PGUSER="+database.User.Username(), "PGPASSWORD="+password, "PGDATABASE="+database.Path[1:])
	reader.With("HALFWAY_LISTEN="+testbed.FreeAddress(t), "HALFWAY_ADMIN=127.0.0.1:0").Serve("serve")

	var printed strings.Builder
	for _, heading := range []string{"A first tunnel", "A first queue"} {
		for _, line := range readPage(t, "README.md").block(t, heading, "sh", 0).lines() {
			printed.WriteString(reader.Shell(ports.Replace(line)).Output())
		}
	}
	assert.Contains(t, printed.String(), " 42\n", "Linux\n", "the wiki: GET /", "office/ssh ", "two espressos")
}
