package zookeeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
)

// Brokers returns, in order, the addresses that Kafka's brokers have registered
// under zk://HOSTS/CHROOT, which is their zookeeper.connect. It prefers each
// broker's plaintext address, and takes its first listener if it has none.
// Brokers in KRaft mode, which is all from Kafka 4.0 on, do not register.
func Brokers(ctx context.Context, url string) ([]string, error) {
	addrs, err := discover(ctx, url)
	if err != nil {
		return nil, fmt.Errorf("find brokers in ZooKeeper: %w", err)
	}
	return addrs, nil
}

func discover(ctx context.Context, url string) ([]string, error) {
	a, err := parseAddress(url)
	if err != nil {
		return nil, err
	}
	s, err := connect(ctx, a)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	return call(ctx, s, func() (addrs []string, err error) {
		// Storm's ZkHosts is given the path with /brokers at its end.
		parent := strings.TrimSuffix(a.root, "/brokers") + "/brokers/ids"
		ids, err := s.children(parent)
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			data, found, err := s.get(parent + "/" + id)
			if err != nil {
				return nil, err
			} else if !found {
				continue // it has just stopped
			}
			b, err := decodeRegistration(data)
			if err != nil {
				return nil, located(parent+"/"+id, err)
			}
			addrs = append(addrs, net.JoinHostPort(b.Host, strconv.Itoa(b.Port)))
		}
		if len(addrs) == 0 {
			return nil, fmt.Errorf("none is registered under %s: check the path, or name the brokers if Kafka runs in KRaft mode", parent)
		}
		slices.Sort(addrs)
		return addrs, nil
	})
}

func decodeRegistration(data []byte) (broker, error) {
	var registration struct {
		broker
		Endpoints []string `json:"endpoints"`
	}
	if err := json.Unmarshal(data, &registration); err != nil {
		return broker{}, fmt.Errorf("it is not a broker's registration: %w", err)
	}
	if b := registration.broker; b.Host != "" && b.Port > 0 && b.Port <= 65535 {
		return b, nil
	}
	for _, endpoint := range registration.Endpoints {
		_, hostPort, _ := strings.Cut(endpoint, "://")
		if b, err := parseBroker(hostPort); err == nil {
			return b, nil
		}
	}
	return broker{}, errors.New("it names no address")
}

// leaderOf finds a partition's leader if Kafka is registered at the top of this ZooKeeper.
// Storm does not read the broker back, so nothing is lost if it is not.
func (s *session) leaderOf(topic string, partition int32) (broker, bool) {
	var state struct {
		Leader int `json:"leader"`
	}
	data, _, _ := s.get(fmt.Sprintf("/brokers/topics/%s/partitions/%d/state", nodeName(topic), partition))
	if json.Unmarshal(data, &state) != nil {
		return broker{}, false
	}
	data, _, _ = s.get(fmt.Sprintf("/brokers/ids/%d", state.Leader))
	b, err := decodeRegistration(data)
	return b, err == nil
}
