# Spout beside an HTTP service in one pod. Needs Kubernetes 1.29 or later.
# Set the two images, the brokers, the group, the topics and the URL.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: billing
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: billing
  template:
    metadata:
      labels:
        app.kubernetes.io/name: billing
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # SPOUT_DRAIN, 20 s for the last commit, leaving the group and the last
      # spans, and then 20 s for the service's own shutdown.
      terminationGracePeriodSeconds: 60

      # The service is the one that is declared as the sidecar: Kubernetes starts
      # such a container first and stops it last, so it outlives Spout's drain.
      initContainers:
        - name: service
          image: registry.example.com/billing:1.0.0
          restartPolicy: Always
          ports:
            - name: http
              containerPort: 8080
          startupProbe:
            tcpSocket:
              port: http
            periodSeconds: 1
            failureThreshold: 120

      containers:
        - name: spout
          image: registry.example.com/spout:1.0.0
          args: [run]
          env:
            - {name: SPOUT_BROKERS, value: "kafka:9092"}
            - {name: SPOUT_GROUP, value: billing}
            - {name: SPOUT_TOPIC, value: orders}
            - {name: SPOUT_DLQ, value: orders.dead}
            - {name: SPOUT_HTTP, value: "http://127.0.0.1:8080/orders"}
            - {name: SPOUT_DRAIN, value: 20s}
            - {name: SPOUT_MAX_MEMORY, value: 64MiB}
            # Probes and Prometheus come from outside the pod.
            - {name: SPOUT_LISTEN, value: "0.0.0.0:9464"}
          ports:
            - name: metrics
              containerPort: 9464
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          # It makes a rollout wait for each new member. Remove it if the service
          # takes other traffic too, or a Kafka outage would stop that as well.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            # Three times SPOUT_MAX_MEMORY, and room for the program.
            requests: {cpu: 100m, memory: 320Mi}
            limits: {memory: 320Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
