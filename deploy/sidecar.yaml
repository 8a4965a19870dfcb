# An agent with the gate beside it, for Kubernetes 1.29 or later. The agent's container has a
# retriever's token, and neither the journal nor the keys. docs/install.md has the steps.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: agent
spec:
  serviceName: agent
  selector:
    matchLabels: { app: agent }
  # Each replica has a journal of its own, which outlives its pod.
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
  template:
    metadata:
      labels: { app: agent }
    spec:
      automountServiceAccountToken: false
      # The gate is stopped after the agent, and gives calls under way 20 s.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 7420
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - name: tmp
          emptyDir: {}
        - name: release
          configMap: { name: ambitgate-release }
        # Apart from the release, so that whoever publishes one cannot choose who is trusted.
        - name: key
          configMap: { name: ambitgate-key }

      initContainers:
        - name: token
          image: ambitgate
          command:
            - sh
            - -ec
            - test -s /run/ambitgate/token ||
              ambitgate token create --role retriever --name agent > /run/ambitgate/token
          volumeMounts:
            - { name: state, subPath: home, mountPath: /var/lib/ambitgate }
            - { name: state, subPath: token, mountPath: /run/ambitgate }
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }

        - name: gate
          image: ambitgate
          restartPolicy: Always
          args:
            - serve
            - --listen=127.0.0.1:7420
            - --manifest=/etc/ambitgate/release/manifest.json
            - --key=/etc/ambitgate/key/docs.pub
          volumeMounts:
            - { name: state, subPath: home, mountPath: /var/lib/ambitgate }
            - { name: tmp, mountPath: /tmp }
            - { name: release, mountPath: /etc/ambitgate/release, readOnly: true }
            - { name: key, mountPath: /etc/ambitgate/key, readOnly: true }
          # The kubelet cannot reach a pod's loopback, so these ask from inside.
          startupProbe:
            exec: &ready
              command: [wget, -q, -O, /dev/null, "http://127.0.0.1:7420/readyz"]
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            exec: *ready
          livenessProbe:
            exec:
              command: [wget, -q, -O, /dev/null, "http://127.0.0.1:7420/healthz"]
          securityContext: *restricted

      containers:
        - name: agent
          image: my-agent
          command:
            - sh
            - -ec
            - AMBITGATE_TOKEN=$(cat /run/ambitgate/token) exec python agent.py
          env:
            - { name: AMBITGATE_URL, value: "http://127.0.0.1:7420" }
          volumeMounts:
            - { name: state, subPath: token, mountPath: /run/ambitgate, readOnly: true }
          securityContext:
            runAsUser: 1000
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
