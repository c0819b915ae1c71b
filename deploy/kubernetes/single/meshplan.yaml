# One instance with a database: it takes uploads and fits, and loses nothing. Needs the Secret meshplan-tokens.
apiVersion: v1
kind: Service
metadata:
  name: meshplan
  labels: {app.kubernetes.io/name: meshplan}
spec:
  selector: {app.kubernetes.io/name: meshplan}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: meshplan
spec:
  serviceName: meshplan
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: meshplan}
  template:
    metadata:
      labels: {app.kubernetes.io/name: meshplan}
    spec:
      automountServiceAccountToken: false
      # Otherwise Kubernetes sets MESHPLAN_* variables of its own, after the Service's name.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: meshplan
          image: meshplan
          ports:
            - {name: http, containerPort: 8080}
          env:
            - {name: MESHPLAN_TOKEN_FILE, value: /etc/meshplan/tokens/tokens}
          resources:
            requests: {cpu: "2", memory: 512Mi}
            limits: {cpu: "4", memory: 2Gi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Keeps serving until the Service has stopped sending requests here.
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: tokens, mountPath: /etc/meshplan/tokens, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: tokens
          secret: {secretName: meshplan-tokens}
  # SQLite needs a block device's locks: no NFS.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
