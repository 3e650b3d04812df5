package install

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"example.com/halfway/internal/testbed"
)

func TestAnotherModuleEmbedsTheAgentsWithoutServerCode(t *testing.T) {
	t.Parallel()
	root, module := testbed.Root(t), t.TempDir()
	// With Halfway's own requirements, so that nothing need be looked up.
	inFolder(t, root, "cp", "go.mod", "go.sum", "test/install/testdata/application.go", module)
	inFolder(t, module, "go", "mod", "edit", "-module", "example.org/application",
		"-require", "example.com/halfway@v0.0.0", "-replace", "example.com/halfway="+root)
	inFolder(t, module, "go", "build", "-o", "application", ".")

	serverCode := regexp.MustCompile(`(?m)^.*(pebble|pgx|certmagic|cobra|prometheus|` +
		`halfway/(broker|registry|rendezvous|internal/(amqp|backup|directory|frontend|gate|keys|node|store))).*$`)
	if linked := serverCode.FindAllString(inFolder(t, module, "go", "list", "-deps"), -1); linked != nil {
		t.Errorf("the application links %q", linked)
	}

	application := exec.Command(filepath.Join(module, "application"))
	application.Env = testbed.StartNode(t).Operator.Env
	if got := output(t, application); got != "hello from another module" {
		t.Errorf("the application printed %q", got)
	}
}
