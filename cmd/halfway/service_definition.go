package main

import (
	"cmp"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"

	"github.com/kardianos/service"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/status"
)

// systemdUnit is in the library's template language. Its own unit waits two minutes
// between restarts, and does not escape what systemd expands.
//
// An agent exits with 2 or 3 for a wrong file or key. It is restarted all the same, so
// that mending the file is enough.
const systemdUnit = `[Unit]
Description={{Description}}
{{if UserName}}Wants=network-online.target
After=network-online.target
{{end}}StartLimitIntervalSec=0

[Service]
ExecStart={{range Arguments}}{{.}}{{end}}
ExecReload=/bin/kill -HUP $MAINPID
Restart=always
RestartSec=5
{{if UserName}}User={{UserName}}
EnvironmentFile=-/etc/halfway/{{Name}}.env
Environment=` + status.FolderVariable + `=/run/{{Name}}
RuntimeDirectory={{Name}}
RuntimeDirectoryMode=0700
LimitNOFILE=1048576

AmbientCapabilities=CAP_NET_BIND_SERVICE
CapabilityBoundingSet=CAP_NET_BIND_SERVICE CAP_DAC_OVERRIDE
LockPersonality=yes
MemoryDenyWriteExecute=yes
NoNewPrivileges=yes
PrivateDevices=yes
ProtectControlGroups=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectSystem=yes
RestrictAddressFamilies=AF_INET AF_INET6 AF_UNIX AF_NETLINK
RestrictNamespaces=yes
{{end}}
[Install]
WantedBy={{if UserName}}multi-user{{else}}default{{end}}.target
`

// definition is the service for this machine's manager.
func (f *serviceFlags) definition(args []string) (*service.Config, error) {
	program, err := programPath()
	if err != nil {
		return nil, err
	}
	config := &service.Config{
		Name: f.name(), DisplayName: f.name(), Description: "Halfway agent", Executable: program, Arguments: args,
		Option: service.KeyValue{"UserService": f.perUser},
	}
	account := cmp.Or(f.runAs, "root")
	switch service.Platform() {
	case "linux-systemd":
		if !f.perUser {
			config.UserName = account
		}
		config.Option["SystemdScript"], config.Arguments = systemdUnit, []string{systemdCommand(program, args)}
	case "darwin-launchd":
		config.Option["RunAtLoad"] = true
		if f.perUser {
			break
		}
		found, err := user.Lookup(account)
		if err != nil {
			return nil, err
		}
		config.UserName, config.EnvVars = account, map[string]string{"HOME": found.HomeDir}
		if f.runAs == "" {
			config.EnvVars[status.FolderVariable] = "/var/run/" + f.name()
		} else {
			config.Option["LogDirectory"] = found.HomeDir // launchd opens the log as that user
		}
	case "windows-service":
		config.Arguments = append(args, "--service", f.name())
		config.Option["OnFailure"], config.Option["OnFailureDelayDuration"] = "restart", "5s"
	default:
		return nil, fault.New(fault.NotAllowed, "this machine runs none of systemd, launchd and Windows's service manager; "+
			"have its own manager run `halfway agent --config FILE`")
	}
	return config, nil
}

// programPath prefers the name on PATH, which is often a link that outlives upgrades.
func programPath() (string, error) {
	program, err := os.Executable()
	if err != nil {
		return "", err
	}
	if onPath, err := exec.LookPath("halfway"); err == nil && filepath.IsAbs(onPath) {
		this, _ := os.Stat(program)
		if that, _ := os.Stat(onPath); os.SameFile(this, that) {
			return onPath, nil
		}
	}
	return program, nil
}

// systemdCommand quotes a command for ExecStart, where $ is special in arguments only.
func systemdCommand(program string, args []string) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "%", "%%").Replace
	words := []string{escape(program)}
	for _, arg := range args {
		words = append(words, strings.ReplaceAll(escape(arg), "$", "$$"))
	}
	return `"` + strings.Join(words, `" "`) + `"`
}
