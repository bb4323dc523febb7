package cmdutil

import "testing"

func TestPasswordsInURLsAreHidden(t *testing.T) {
	for url, want := range map[string]string{
		"postgres://app:s3cret@db:5432/shop":              "postgres://app:...@db:5432/shop",
		"postgres://app:s3/c?r@e#t@db/shop":               "postgres://app:...@db/shop",
		"postgres://db:5432/shop?password=s3@cret&user=a": "postgres://db:5432/shop?password=...&user=a",
		"postgres://app@db:5432/shop?sslPassword=s3cret":  "postgres://app@db:5432/shop?sslPassword=...",
		"zk://storm:s3cret@a:2181,b:2181/root":            "zk://storm:...@a:2181,b:2181/root",
		"zk://a:2181,b:2181/root":                         "zk://a:2181,b:2181/root",
		"file:///var/a:b@c":                               "file:///var/a:b@c",
		"kafka1:9092,kafka2:9092":                         "kafka1:9092,kafka2:9092",
	} {
		if got := HidePassword(url); got != want {
			t.Errorf("%s became %s, want %s", url, got, want)
		}
	}
}
