<!-- The local Maven repository, then the one remote repository that jars.py chooses. -->
<ivysettings>
  <settings defaultResolver="maven"/>
  <resolvers>
    <ibiblio name="central" m2compatible="true" usepoms="false"/>
    <ibiblio name="mirror" m2compatible="true" usepoms="false" root="${mirror}"/>
    <chain name="maven" returnFirst="true">
      <ibiblio name="local" m2compatible="true" usepoms="false" root="${local}"/>
      <resolver ref="${remote}"/>
    </chain>
  </resolvers>
</ivysettings>
