package version

import (
	"runtime/debug"
	"testing"
)

func TestBuildIsWhatTheToolchainRecorded(t *testing.T) {
	b := describe(&debug.BuildInfo{
		Main:     debug.Module{Version: "v1.2.3+dirty"},
		Settings: []debug.BuildSetting{{Key: "vcs.time", Value: "then"}, {Key: "vcs.revision", Value: "abc"}},
		Deps:     []*debug.Module{{Path: "github.com/twmb/franz-go", Version: "v1.0.0", Replace: &debug.Module{Version: "v1.0.1"}}},
	})
	if b.Version != "v1.2.3+dirty" || b.Commit != "abc" || b.FranzGo != "v1.0.1" {
		t.Errorf("got %+v", b)
	}
	if b := describe(&debug.BuildInfo{}); b.Version != "(devel)" {
		t.Errorf("a build with no version calls itself %q", b.Version)
	}
}
